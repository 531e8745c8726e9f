/* What the daemon puts on record. */
#pragma once

#include "daemon/admission/admit.h"
#include "daemon/admission/ledger.h"

struct run;

/* Sets daemon->audit, and refills the ledger. Close it also after an error. `state` is the open state folder. */
int audit_open(struct daemon *daemon, int state, struct error *error);
void audit_close(struct daemon *daemon);
void audit_reloaded(struct audit *audit);

/* Spends the run's id and records its release, or does neither and refuses with AUDIT_UNAVAILABLE. */
int audit_release(struct run *run, struct error *error);

/* Records the receipt, and settles the run's ledger entry. */
void audit_finish(struct run *run, struct json_object *result);

/* `admitted` may be as admission left it on refusing. */
void audit_refusal(struct audit *audit, const struct admitted *admitted, uid_t peer_uid, const struct error *error);

/* The receipt of a settled run, for the caller to put; NULL if the log does not have it. */
struct json_object *audit_find_receipt(struct audit *audit, const struct ledger_entry *entry);

/* The ledger is dropping a spent id that has expired. */
void audit_forget(struct audit *audit, const struct ledger_entry *entry);
