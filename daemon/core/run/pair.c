#include "daemon/core/run/pair.h"

#include "daemon/config/grant.h"
#include "daemon/core/audit/runs.h"
#include "proto/base/events.h"

int pair_check(const struct run *first, const struct run *second, struct error *error)
{
    const struct admitted *one = &first->command.admitted, *other = &second->command.admitted;
    const struct config *config = first->runs->admission.config;
    const struct grant *grant = &config_find_key(config, one->principal.key_id)->grant;

    if (strcmp(one->principal.key_id, other->principal.key_id) != 0 ||
        strcmp(one->request.pair, other->request.pair) != 0)
        return error_invalid(error, "pair: the two requests must have the same one, and be signed by the same key");
    if (grant->max_running == 1 || scheduler_places(&config->settings) == 1)
        return error_set(error, REASON_SCOPE_DENIED,
                         "a pair takes two places, and there is one; the operator can raise \"max_running\" in %s",
                         grant->max_running == 1 ? "the key's grant" : "sallyportd.json");
    if (grant_check_cpus(grant, one->request.scope.cpus + other->request.scope.cpus, error) < 0)
        return error_prefix(error, "the two together");
    return 0;
}

static void on_refusal(EVENT_ARGUMENTS(context))
{
    const struct pair *pair = context;
    const struct error error = pair->error;

    command_refuse(&(pair->runs[0] ?: pair->runs[1])->command, &error);
}

void pair_join(struct run *first, struct run *second)
{
    struct pair *pair = must(malloc(sizeof *pair));

    *pair =
        (struct pair){ { first, second }, .refusal = must(evtimer_new(first->runs->source->base, on_refusal, pair)) };
    for (size_t i = 0; i < COUNT(pair->runs); i++) {
        memcpy(pair->ids[i], pair->runs[i]->command.admitted.id, sizeof pair->ids[i]);
        pair->runs[i]->pair = pair;
        pair->runs[i]->job.partner = &pair->runs[!i]->job;
    }
    second->job.follows = true;
}

static int record(const struct run *run, struct error *error)
{
    return audit_release(&run->runs->audit->writer, &run->command.admitted, NULL, run->entry, error);
}

bool pair_note_checked(struct pair *pair)
{
    return !pair->has_failed && ++pair->checked == COUNT(pair->runs);
}

int pair_may_release(struct run *run, struct error *error)
{
    struct pair *pair = run->pair;
    struct run *other = pair_other(run);

    if (!command_can_be_released(&other->command))
        return error_set(error, REASON_BUSY,
                         "one sandbox of the pair ended as it waited for the other; send both again");
    if (record(other, error) < 0)
        return -1;
    pair->recorded = other;
    if (record(run, error) < 0)
        return -1;
    command_release(&other->command);
    return 0;
}

void pair_fail(struct pair *pair, const struct error *error)
{
    pair->has_failed = true;
    pair->error = *error;
    event_active(pair->refusal, EV_TIMEOUT, 0);
}

void pair_into_result(const struct run *run, struct json_object *result)
{
    put_string(put_object(result, "pair"), "with", run->pair->ids[run->pair->runs[0] == run]);
}

void pair_leave(struct run *run)
{
    struct pair *pair = run->pair;

    if (!pair)
        return;
    pair->runs[pair->runs[1] == run] = NULL;
    if (pair->runs[0] || pair->runs[1])
        return;
    event_free(pair->refusal);
    free(pair);
}
