/* The daemon's own key, which signs receipts and the audit log's seal. */
#pragma once

#include "proto/wire/keys.h"

/* Makes the key at first start. `state` is the open folder that `state_dir` names. */
int receipt_key_open(int state, const char *state_dir, struct private_key *out, struct error *error);
