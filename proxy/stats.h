/* The record of a run's destinations. Each thing is counted before it is done, since we may be killed at any moment. */
#pragma once

#include "proto/messages/proxy.h"

/* Counts one request or tunnel, and returns where to count its bytes. `refused` is NULL but with RULING_ADDRESS. */
struct traffic *stats_count(struct proxy_stats *stats, const struct destination *destination, enum ruling ruling,
                            const struct address *refused);
/* Counts one request that had the stand-in of the secret with that index, and whether the value went in its place. */
void stats_count_secret(struct proxy_stats *stats, const struct destination *destination, size_t secret, bool is_sent);
