/* Refusals need no key, so few are recorded: a flood of them must not push the runs out of the log. */
#pragma once

#include "daemon/core/audit/runs.h"

struct refusals {
    struct writer *writer;
    uint64_t clear_us; /* when those recorded so far no longer count against the rate */
    uint64_t suppressed[REASON_COUNT];
    struct event *summary;
};

void refusals_init(struct refusals *refusals, struct event_base *base, struct writer *writer);

/* Records how many were suppressed, if any. */
void refusals_summarize(struct refusals *refusals);

/* `admitted` may be as admission left it on refusing. */
void audit_refusal(struct refusals *refusals, const struct admitted *admitted, const struct error *error);
