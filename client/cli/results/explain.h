/* Results and refusals in words. Each line is printable and the caller's to free; NULL means nothing to say. */
#pragma once

#include "proto/json/json.h"

/* Why the program did not simply exit, and the flag that changes it. */
char *explain_outcome(struct json_object *result, const char *program);

/* What the sandbox denied, and the flags that allow it. */
char *explain_denials(struct json_object *result);

/* Which files were not handed back, and why. */
char *explain_omissions(struct json_object *result);

/* What the program did to an overlay. */
char *explain_unmatched(struct json_object *answer); /* of a run, or of opening a session */
char *explain_changes(struct json_object *result);

/* Never NULL. `refusal` is a JSON-RPC error object. */
char *explain_refusal(struct json_object *refusal);

/* Says it, prints {"error": ...} too if `json` is set, and returns the exit status. */
int report_refusal(struct json_object *refusal, bool json);

/* The refusal that a daemon would send for `error`. The caller owns it. */
struct json_object *refusal_of_error(const struct error *error);

/* The status with which `run` exits. */
int result_exit_status(struct json_object *result);
bool result_was_not_found(struct json_object *result);
