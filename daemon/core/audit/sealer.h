/* The core's one other thread. It does what waits for the disk: syncing, sealing, and removing old segments. */
#pragma once

#include "proto/audit/seal.h"

/* A segment, and so a record, may take this part of audit_max_bytes. */
#define SEGMENTS_IN_LOG 8

/* Borrows the descriptors and the key. NULL with errno. */
struct sealer *sealer_start(int folder, int spent_fd, const struct private_key *key, const struct seal *sealed);

/* Seals what it has been told of, and ends. */
void sealer_stop(struct sealer *sealer);

/* There is more to seal. This makes a system call only if it begins a batch or a segment. */
void sealer_note(struct sealer *sealer, const struct seal *seal, uint64_t max_bytes);

/* How many of the oldest segments must go, leaving room for the current one and the next. */
size_t segments_surplus(int folder, const struct segment_list *list, uint64_t current, uint64_t max_bytes);

/* The errno of the latest sync, if that failed. */
int sealer_failure(struct sealer *sealer);

/* Replaces the seal durably. Returns -1 with errno. */
int seal_store(int folder, const struct seal *seal, const struct private_key *key);
