/* Single-use sandboxes, built ahead and PARKED, for the specs that have run lately. */
#pragma once

#include "daemon/sandbox/box.h"

struct pool_figures {
    uint32_t waiting;
    uint64_t hits, misses;
};

struct pool *pool_new(struct daemon *daemon);
void pool_free(struct pool *pool);

/* A sandbox of that spec, which may still be building, or NULL. */
struct box *pool_take(struct pool *pool, const struct sandbox_spec *spec);

/* A run of that spec was released, so more are worth building. */
void pool_note_release(struct pool *pool, const struct sandbox_spec *spec, bool built_ahead);

/* A run has been answered: building now holds nobody up. */
void pool_note_answer(struct pool *pool);

/* Drops every sandbox and forgets every spec. */
void pool_flush(struct pool *pool);

struct pool_figures pool_figures(const struct pool *pool);
