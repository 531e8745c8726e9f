/* A session: a sandbox that stays open for many commands. It belongs to a key, and to no connection. */
#pragma once

#include "daemon/core/session/ending.h"

/* The first seven fields are already filled in. Finds the stopped ones, and returns whether it could use every record.
 */
bool sessions_init(struct sessions *set);

/* Takes `opening->request`, unless it refuses. The listener hears how the opening goes, and `entry` is then seen to. */
struct session *session_open(struct sessions *set, struct admitted *opening, struct replay_entry *entry,
                             struct error *error);

/* Makes it end or pause that long from now, or when its key's grant does. */
int session_check_extension(const struct session *session, uint64_t ttl_ms, struct error *error);
void session_extend(struct session *session, uint64_t ttl_ms, bool then_pauses);

void session_pause(struct session *session);
/* A stopped one gets a new sandbox, and the listener hears how that goes. */
void session_resume(struct session *session);

void session_join(struct session *session, struct session_member *member, struct command *command, bool waits);
void session_leave(struct session_member *member);
