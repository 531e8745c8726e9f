/* Loading the spent ids at start-up, and holding them against the seal and the records after it. */
#pragma once

#include "daemon/core/audit/recover.h"
#include "daemon/core/audit/writer.h"

struct reconciled {
    bool damaged;      /* sealed ids are gone, so whatever could be one of them is refused */
    uint64_t restored; /* ids that only the unsealed records had, as a power cut may leave them */
};

/* Fills the replay cache. Comes after chain_recover, and before the first record is written. */
int spent_reconcile(struct writer *writer, const struct recovery *recovery, struct reconciled *out,
                    struct error *error);
