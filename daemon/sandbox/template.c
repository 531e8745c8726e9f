#include "daemon/sandbox/template.h"

/* Like a waiting sandbox, it keeps file systems in use. */
#define LIFETIME_MS 120000

static void on_expiry(EVENT_ARGUMENTS(context))
{
    template_drop(context);
}

void template_init(struct template *template, struct event_base *base)
{
    *template = (struct template){ .namespace = -1, .expiry = must(evtimer_new(base, on_expiry, template)) };
}

void template_clear(struct template *template)
{
    template_drop(template);
    event_drop(&template->expiry);
}

void template_offer(struct template *template, uint64_t generation, int *namespace)
{
    if (generation != template->generation)
        return;
    fd_drop(&template->namespace);
    template->namespace = fd_release(namespace);
    timer_start(template->expiry, LIFETIME_MS);
}

void template_drop(struct template *template)
{
    fd_drop(&template->namespace);
    template->generation++;
    event_del(template->expiry);
}
