/* Checking a whole audit log against its seal. A daemon may be writing it meanwhile. */
#pragma once

#include "proto/json/json.h"
#include "proto/wire/keys.h"

/*
 * {ok, records, first_seq, last_seq, last_hash, unsealed, torn_bytes, problem_count, problems}, for the caller to put.
 * `folder` is open, and `path` names it.
 */
struct json_object *audit_check(int folder, const char *path, const struct public_key *key);
