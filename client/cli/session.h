/* Finds the daemon and the key that the flags and the environment name, or makes private ones. */
#pragma once

#include "client/cli/arguments.h"
#include "client/cli/connection.h"
#include "client/cli/standalone/standalone.h"
#include "proto/wire/keys.h"

struct session {
    const char *socket_flag, *key_flag;
    bool standalone;

    struct connection connection;
    struct private_key key;
    char *key_path;            /* NULL for a throwaway key */
    struct json_object *hello; /* the daemon's answer */
    struct standalone daemon;
};

#define SESSION_INIT ((struct session){ .connection = CONNECTION_CLOSED, .daemon = STANDALONE_INIT })
#define auto_session __attribute__((cleanup(session_close)))

/* --socket, --key and --standalone, each a table of its own. Their target is the session. */
extern const struct flag socket_flags[], key_flags[], standalone_flags[];

/* The steps, for commands that need only some. */
int session_load_key(struct session *session, struct error *error);
int session_connect(struct session *session, struct error *error);
int session_greet(struct session *session, struct error *error);

/* All that signed runs need. A private daemon grants what `scope` asks; a key that `scope` would mount is refused. */
int session_open(struct session *session, struct json_object *scope, struct error *error);

/* After a lost connection. A private daemon is replaced by a new one, which remembers no earlier request. */
int session_reopen(struct session *session, struct json_object *scope, struct error *error);

/* Refuses a scope that would show the sandbox our signing key. */
int session_check_scope(const struct session *session, struct json_object *scope, struct error *error);

/* A call that the daemon answers at once. A refusal becomes the error. The caller owns *result. */
int session_ask(struct session *session, const char *method, struct json_object *params, struct json_object **result,
                struct error *error);

void session_close(struct session *session);
