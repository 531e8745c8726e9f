/* Refusals need no key, so few are recorded: a flood of them must not push the runs out of the log. */
#include "daemon/audit/parts.h"

#define REFUSAL_BURST 20
#define REFUSAL_INTERVAL_US 1000000ULL
#define SUMMARY_MS 5000

static bool rate_allows(struct audit *audit)
{
    uint64_t now_us = monotonic_us();
    uint64_t clear_us = MAX(audit->refusals_clear_us, now_us) + REFUSAL_INTERVAL_US;

    if (clear_us - now_us > REFUSAL_BURST * REFUSAL_INTERVAL_US)
        return false;
    audit->refusals_clear_us = clear_us;
    return true;
}

static int record(struct audit *audit, const struct admitted *admitted, uid_t peer_uid, const struct error *error)
{
    auto_json struct json_object *fields = must(json_object_new_object());

    if (admitted->id[0]) {
        put_string(fields, "run", admitted->id);
        put_string(fields, "key", admitted->key_id);
        put_string(fields, "key_name", admitted->key_name);
    }
    put_integer(fields, "peer_uid", peer_uid);
    put_string(fields, "reason", reason_name(error->reason));
    /* These two may quote any part of the request, its environment included. */
    if (error->reason != REASON_INVALID_REQUEST && error->reason != REASON_TOO_LARGE)
        put_string(fields, "message", error->message);
    return audit_write(audit, "refused", fields);
}

void audit_refusal(struct audit *audit, const struct admitted *admitted, uid_t peer_uid, const struct error *error)
{
    if (rate_allows(audit) && record(audit, admitted, peer_uid, error) == 0)
        return;
    audit->suppressed[error->reason]++;
    if (!evtimer_pending(audit->summary, NULL))
        timer_start(audit->summary, SUMMARY_MS);
}

void refusals_summarize(struct audit *audit)
{
    auto_json struct json_object *fields = must(json_object_new_object());
    struct json_object *reasons = put_object(fields, "reasons");
    uint64_t count = 0;

    for (int reason = 0; reason < REASON_COUNT; reason++) {
        count += audit->suppressed[reason];
        if (audit->suppressed[reason] > 0)
            put_integer(reasons, reason_name(reason), (int64_t)audit->suppressed[reason]);
    }
    put_integer(fields, "count", (int64_t)count);
    if (count > 0 && audit_write(audit, "suppressed", fields) < 0)
        timer_start(audit->summary, SUMMARY_MS);
    else
        memset(audit->suppressed, 0, sizeof audit->suppressed);
}
