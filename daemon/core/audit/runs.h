/* The two records of a run, each kept in step with its spent id so that SIGKILL may come between any two writes. */
#pragma once

#include "daemon/core/admission/admit.h"
#include "daemon/core/audit/writer.h"
#include "proto/messages/report.h"

/* Spends the id and writes its record, or does neither and refuses with AUDIT_UNAVAILABLE. */
int audit_spend(struct writer *writer, const struct request *request, struct replay_entry *entry,
                struct json_object *fields, struct error *error);

/* The same for a release. `session` is the id of a command's, or NULL. */
int audit_release(struct writer *writer, const struct admitted *admitted, const char *session,
                  struct replay_entry *entry, struct error *error);

/* Records the receipt, after the `fields` that are there already, and settles the entry. Returns -1 if that is owed. */
int audit_finish(struct writer *writer, const struct admitted *admitted, struct replay_entry *entry,
                 enum outcome outcome, struct json_object *result, struct json_object *fields);

/* For a run that is on record and will have no receipt. Its end is owed. */
void audit_lose(struct writer *writer, struct replay_entry *entry);

/* The receipt of a settled run, for the caller to put; NULL if the log does not have it. */
struct json_object *audit_find_receipt(struct writer *writer, const struct replay_entry *entry);

/* At start, for each spent id: settles it, or owes the record of its end. `context` is the writer. */
void audit_restore(void *context, struct replay_entry *entry);

/* If the record is one that ends a run, gives the entry its outcome and returns true. */
bool audit_read_end(struct json_object *record, struct replay_entry *entry);

/* Adds the fields by which a record names its run. */
void audit_name_run(struct json_object *fields, const struct admitted *admitted);

/* Those, and the rest of what a record says of the request that it spends. */
struct json_object *audit_describe_request(const struct admitted *admitted);

/* Adds "argv", cut to that many bytes of JSON. Returns whether all of it was put. */
bool audit_put_argv(struct json_object *fields, const struct task *task, size_t room);
