/* What the socket's methods act on and tell of. */
#pragma once

#include "daemon/core/rpc/detached.h"
#include "daemon/core/rpc/intake.h"
#include "daemon/core/rpc/outbox.h"
#include "daemon/core/run/run.h"

struct server {
    const struct settings *settings;
    const struct state *state;
    struct runs *runs;
    const struct connections *connections;
    pid_t pid; /* of the process that was started */
    uid_t uid; /* likewise: that user is an operator, and the core's own is not */
    uint64_t started_us;
    bool reload_failed;
    struct intake intake;
    struct outboxes outboxes;
    struct detached_list detached;
    LIST_HEAD(, session_call) session_calls;
    struct json_object *last_reload; /* as `status` gives it; NULL before the first */
};

static inline struct server *server_of(const struct connection *connection)
{
    return connection->set->context;
}

/* Root and the daemon's user could change the store anyway. This is not being an operator, and outlasts `renounce`. */
static inline bool is_fleet_agent(const struct connection *connection)
{
    const struct server *server = server_of(connection);
    uid_t uid = connection->peer.uid;

    return *server->settings->fleet && (uid == 0 || uid == server->uid || uid == server->settings->fleet_user);
}

static inline int require_fleet_agent(const struct connection *connection, const char *what, struct error *error)
{
    if (is_fleet_agent(connection))
        return 0;
    return error_set(error, REASON_FORBIDDEN,
                     "%s is for the agent of a daemon that has the setting \"fleet\": its fleet_user, root, or the "
                     "daemon's user",
                     what);
}
