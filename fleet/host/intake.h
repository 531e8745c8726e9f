/* What a host takes through NATS, and which ids it must claim for it. */
#pragma once

#include "fleet/host/copy_check.h"

#include <event2/buffer.h>

struct intake {
    const char *fleet, *audience;
    const char *host_keys; /* a folder, or NULL */

    struct summary summary;
    struct copy_check copy;
    bool is_run;
    const struct signed_part *claimed[2]; /* in the order in which to claim them */
    size_t claim_count;
};

/* Reads a channel's first call. The first three fields must be set. Put `copy.copy` also after an error. */
int intake_read(struct intake *intake, struct text line, struct error *error);
/* Adds it to `lines` as the daemon is to get it. */
int intake_add_side_call(struct intake *intake, struct text line, struct evbuffer *lines, struct error *error);
/* Whether a refusal for that reason, of a call that has not started, lets another host have its ids. */
bool intake_is_freed_by(const struct intake *intake, const char *reason);
