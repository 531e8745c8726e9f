#include "fleet/host/watch.h"

#include "client/cli/base/fields.h"
#include "client/cli/print/terminal.h"
#include "fleet/wire/call.h"

#include <stdio.h>

#define PATIENCE_MS 3000
#define HELLO "{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"hello\"}\n"

static void lose(struct watch *watch)
{
    bool was_up = watch->is_up;

    lines_close(watch->lines);
    watch->lines = NULL;
    watch->asked_us = 0;
    watch->is_up = false;
    if (!was_up)
        return;
    say("%s; this host is out of the fleet until that changes", watch->trouble.message);
    if (watch->changed)
        watch->changed(watch->context);
}

static int take_hello(struct watch *watch, struct json_object *hello, struct error *error)
{
    const char *fleet = text_or(hello, "fleet", "");

    if (get_integer(hello, "protocol") != PROTOCOL_VERSION)
        return error_invalid(error, "what listens at %s does not speak version %d of the daemon's protocol",
                             watch->socket, PROTOCOL_VERSION);
    if (!fleet_name_is_valid(fleet))
        return error_invalid(error,
                             "the daemon at %s (version %.32s) is in no fleet; put \"fleet\": \"NAME\" in its "
                             "sallyportd.json and reload it, or upgrade it if it does not know that setting",
                             watch->socket, text_or(hello, "version", "?"));
    if (*watch->fleet && strcmp(fleet, watch->fleet) != 0)
        return error_invalid(error, "the daemon is now in the fleet %s; start `sallyport fleet host` again", fleet);
    if (presence_take_hello(hello, &watch->presence, error) < 0)
        return error_prefix(error, "%s is no daemon that can be a host; its hello", watch->socket);
    if (!json_object_get_boolean(get_field(hello, "fleet_agent")))
        return error_invalid(error,
                             "the daemon at %s does not know this user as its fleet's agent; put \"fleet_user\": %u in "
                             "its sallyportd.json and reload it",
                             watch->socket, geteuid());
    (void)snprintf(watch->fleet, sizeof watch->fleet, "%s", fleet);
    watch->is_draining = json_object_get_boolean(get_field(get_field(hello, "load"), "draining"));
    return 0;
}

static void on_line(void *context, struct text line)
{
    struct watch *watch = context;
    auto_json struct json_object *answer = text_take(&line, "{") ? answer_parse(line) : NULL;

    watch->asked_us = 0;
    if (take_hello(watch, get_field(answer, "result"), &watch->trouble) < 0) {
        lose(watch);
        return;
    }
    if (!watch->is_up && watch->changed)
        say("the daemon is back");
    watch->is_up = true;
    if (watch->changed)
        watch->changed(watch->context);
}

static void on_ended(void *context)
{
    struct watch *watch = context;

    error_invalid(&watch->trouble, "the daemon at %s has hung up", watch->socket);
    lose(watch);
}

static const struct lines_handlers handlers = { on_line, on_ended };

static void ask(struct watch *watch)
{
    if (!watch->lines) {
        int fd = unix_connect(watch->socket, &watch->trouble);
        if (fd < 0)
            return;
        watch->lines = lines_new(watch->base, fd, 64 * KIB, &handlers, watch);
    }
    watch->asked_us = monotonic_us();
    lines_add(watch->lines, text_of(HELLO));
}

static void on_tick(EVENT_ARGUMENTS(context))
{
    struct watch *watch = context;

    if (!watch->asked_us) {
        ask(watch);
    } else if (monotonic_us() - watch->asked_us > PATIENCE_MS * US_A_MS) {
        error_invalid(&watch->trouble, "the daemon at %s does not answer", watch->socket);
        lose(watch);
    }
}

int watch_start(struct watch *watch, struct error *error)
{
    watch->tick = timer_every(watch->base, PRESENCE_INTERVAL_MS, on_tick, watch);
    ask(watch);
    while (watch->asked_us)
        event_base_loop(watch->base, EVLOOP_ONCE);
    *error = watch->trouble;
    return watch->is_up ? 0 : -1;
}
