#include "daemon/core/audit/refusals.h"

#define REFUSAL_BURST 20
#define REFUSAL_INTERVAL_US 1000000ULL
#define SUMMARY_MS 5000

static bool rate_allows(struct refusals *refusals)
{
    uint64_t now_us = monotonic_us();
    uint64_t clear_us = MAX(refusals->clear_us, now_us) + REFUSAL_INTERVAL_US;

    if (clear_us - now_us > REFUSAL_BURST * REFUSAL_INTERVAL_US)
        return false;
    refusals->clear_us = clear_us;
    return true;
}

static int record(struct refusals *refusals, const struct admitted *admitted, const struct error *error)
{
    auto_json struct json_object *fields = must(json_object_new_object());

    if (admitted->id[0])
        audit_name_run(fields, admitted);
    put_integer(fields, "peer_uid", admitted->principal.peer_uid);
    put_string(fields, "reason", reason_name(error->reason));
    /* These two may quote any part of the request, its environment included. */
    if (error->reason != REASON_INVALID_REQUEST && error->reason != REASON_TOO_LARGE)
        put_string(fields, "message", error->message);
    return writer_append(refusals->writer, "refused", fields);
}

void audit_refusal(struct refusals *refusals, const struct admitted *admitted, const struct error *error)
{
    if (rate_allows(refusals) && record(refusals, admitted, error) == 0)
        return;
    refusals->suppressed[error->reason]++;
    if (!evtimer_pending(refusals->summary, NULL))
        timer_start(refusals->summary, SUMMARY_MS);
}

void refusals_summarize(struct refusals *refusals)
{
    auto_json struct json_object *fields = must(json_object_new_object());
    struct json_object *reasons = put_object(fields, "reasons");
    uint64_t count = 0;

    for (int reason = 0; reason < REASON_COUNT; reason++) {
        count += refusals->suppressed[reason];
        if (refusals->suppressed[reason] > 0)
            put_integer(reasons, reason_name(reason), (int64_t)refusals->suppressed[reason]);
    }
    put_integer(fields, "count", (int64_t)count);
    if (count > 0 && writer_append(refusals->writer, "suppressed", fields) < 0)
        timer_start(refusals->summary, SUMMARY_MS);
    else
        memset(refusals->suppressed, 0, sizeof refusals->suppressed);
}

static void on_summary(EVENT_ARGUMENTS(context))
{
    refusals_summarize(context);
}

void refusals_init(struct refusals *refusals, struct event_base *base, struct writer *writer)
{
    *refusals = (struct refusals){ writer, .summary = must(evtimer_new(base, on_summary, refusals)) };
}
