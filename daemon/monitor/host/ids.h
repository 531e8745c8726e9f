/*
 * A root daemon's host ids. Each is held by one sandbox or proxy at a time, among all the daemons of a host, by a lock
 * on that byte of a file which only root can open. A daemon without root has none to give, and every id here is then 0.
 */
#pragma once

#include "daemon/config/config.h"

#define ID_LOCKS_PATH "/run/sallyport-ids"

struct ids {
    uid_t core;
    int holder, prober; /* two openings of the file, since locks conflict only with those of another */
    uint32_t next;      /* the search moves on, so that no id is taken again just as its last sandbox dies */
};

int ids_open(struct ids *ids, const char *state_dir, struct error *error);

/* From uid_range. Returns -1 with errno, which is EADDRINUSE if all are taken. */
int ids_claim(struct ids *ids, const struct settings *settings, uid_t *id);
void ids_release(struct ids *ids, uid_t *id);
