#include "daemon/common/chore.h"

#include <fcntl.h>

static void *work(void *context)
{
    struct chore *chore = context;

    chore->work(chore->context);
    if (write(chore->ended[1], "", 1) != 1)
        abort();
    return NULL;
}

void chore_wait(struct chore *chore)
{
    if (chore->has_thread)
        pthread_join(chore->thread, NULL);
    chore->has_thread = false;
}

static void join(struct chore *chore)
{
    chore_wait(chore);
    chore->busy = false;
}

static void on_ended(evutil_socket_t ended, UNUSED short kinds, void *context)
{
    struct chore *chore = context;
    char byte;

    if (read(ended, &byte, 1) != 1 || !chore->busy)
        return;
    join(chore);
    chore->done(chore->context);
}

void chore_init(struct chore *chore, struct event_base *base)
{
    if (pipe2(chore->ended, O_CLOEXEC) < 0)
        abort();
    chore->ending = must(event_new(base, chore->ended[0], EV_READ | EV_PERSIST, on_ended, chore));
    event_add(chore->ending, NULL);
}

/* A daemon at its limit of tasks is slow rather than deaf to a revocation. */
void chore_start(struct chore *chore)
{
    chore->busy = true;
    chore->has_thread = pthread_create(&chore->thread, NULL, work, chore) == 0;
    if (!chore->has_thread)
        work(chore);
}

void chore_clear(struct chore *chore)
{
    join(chore);
    event_free(chore->ending);
    close(chore->ended[0]);
    close(chore->ended[1]);
}
