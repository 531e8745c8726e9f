/* The core's one other thread. It does what waits for the disk: syncing, sealing, and removing old segments. */
#pragma once

#include "proto/audit/seal.h"

/* A segment, and so a record, may take this part of audit_max_bytes. */
#define SEGMENTS_IN_LOG 8

/* Borrows the descriptors and the key. NULL with errno. */
struct sealer *sealer_start(int folder, int spent_fd, const struct private_key *key, const struct seal *sealed);

/* Seals what it has been told of, and ends. */
void sealer_stop(struct sealer *sealer);

/* There is a newer record. This makes a system call only if it begins a batch or a segment. */
void sealer_note(struct sealer *sealer, const struct audit_link *last, struct audit_place place, uint64_t max_bytes);

/* The errno of the latest sync, if that failed. */
int sealer_failure(struct sealer *sealer);

/* Replaces the seal durably. Returns -1 with errno. */
int seal_store(int folder, const struct seal *seal, const struct private_key *key);
