#include "client/cli/session.h"

#include "client/cli/explain.h"
#include "client/cli/host.h"
#include "proto/base/locations.h"
#include "proto/wire/request.h"

#include <stdio.h>

const struct flag socket_flags[] = {
    { "--socket", "PATH", "the daemon's socket (default: $SALLYPORT_SOCKET, yours, then the system's)", flag_set_text,
      offsetof(struct session, socket_flag) },
    { 0 },
};

const struct flag key_flags[] = {
    { "--key", "FILE", "your private key (default: $SALLYPORT_KEY, ~/.config/sallyport/client.key)", flag_set_text,
      offsetof(struct session, key_flag) },
    { 0 },
};

const struct flag standalone_flags[] = {
    { "--standalone", NULL, "use a private daemon and a throwaway key, granted what the flags ask", flag_set_true,
      offsetof(struct session, standalone) },
    { 0 },
};

static const char *flag_or_variable(const char *flag, const char *variable)
{
    const char *value = flag ? flag : getenv(variable);

    return value && *value ? value : NULL;
}

static char *default_key_path(void)
{
    auto_free char *folder = user_config_dir();

    return folder ? path_join(folder, "client.key") : NULL;
}

int session_load_key(struct session *session, struct error *error)
{
    const char *named = flag_or_variable(session->key_flag, "SALLYPORT_KEY");

    session->key_path = named ? must(strdup(named)) : default_key_path();
    if (!named && (!session->key_path || (access(session->key_path, F_OK) < 0 && errno == ENOENT)))
        return error_invalid(error,
                             "no signing key at %s: name one with --key, make one with `sallyport keygen`, or use "
                             "`sallyport run --standalone`, which needs none",
                             session->key_path ? session->key_path : "~/.config/sallyport/client.key");
    return private_key_load(session->key_path, &session->key, error);
}

static bool nobody_listens(int errnum)
{
    return errnum == ENOENT || errnum == ENOTDIR || errnum == ECONNREFUSED;
}

int session_connect(struct session *session, struct error *error)
{
    const char *path = flag_or_variable(session->socket_flag, "SALLYPORT_SOCKET");
    auto_free char *own = path ? NULL : user_socket();
    bool own_is_absent = false;

    if (own) {
        if (connection_open(&session->connection, own) == 0)
            return 0;
        own_is_absent = nobody_listens(errno);
        path = own_is_absent ? NULL : own;
    }
    path = path ? path : SYSTEM_SOCKET;
    if (connection_open(&session->connection, path) == 0)
        return 0;
    if (nobody_listens(errno))
        return error_invalid(error,
                             "no daemon listens at %s%s%s: start sallyportd, name its socket with --socket, or use "
                             "`sallyport run --standalone`, which needs none",
                             own_is_absent ? own : "", own_is_absent ? " or " : "", path);
    return error_invalid(error, "cannot connect to %s: %s%s", path, strerror(errno),
                         errno == EACCES ? "; ask its operator to add you to the socket's group" : "");
}

int session_ask(struct session *session, const char *method, struct json_object *params, struct json_object **result,
                struct error *error)
{
    auto_json struct json_object *reply = NULL;

    if (connection_call(&session->connection, method, params, CALL_TIMEOUT_MS, &reply, error) < 0)
        return -1;
    if (get_field(reply, "error")) {
        auto_free char *line = explain_refusal(get_field(reply, "error"));
        return error_invalid(error, "%s", line);
    }
    *result = json_object_get(get_field(reply, "result"));
    return 0;
}

int session_greet(struct session *session, struct error *error)
{
    if (session_ask(session, "hello", NULL, &session->hello, error) < 0)
        return -1;
    if (get_integer(session->hello, "protocol") != PROTOCOL_VERSION || !get_string(session->hello, "audience"))
        return error_invalid(error, "the daemon does not speak protocol %d; use the sallyport that came with it",
                             PROTOCOL_VERSION);
    return 0;
}

int session_check_scope(const struct session *session, struct json_object *scope, struct error *error)
{
    const char *folder = session->key_path ? scope_folder_holding(scope, session->key_path) : NULL;

    if (folder)
        return error_invalid(error,
                             "refusing to mount %s: it holds the signing key %s, with which the program could sign "
                             "requests of its own; move the key or mount a narrower folder",
                             folder, session->key_path);
    return 0;
}

static int open_standalone(struct session *session, struct json_object *scope, struct error *error)
{
    if (session->socket_flag || session->key_flag)
        return error_invalid(error, "--standalone makes its own daemon and key: drop it, or drop %s",
                             session->socket_flag ? "--socket" : "--key");
    private_key_generate(&session->key);
    if (standalone_start(&session->daemon, &session->key.public, scope, &session->connection, error) < 0)
        return -1;
    return session_greet(session, error) < 0 ? standalone_failed(&session->daemon, error) : 0;
}

int session_open(struct session *session, struct json_object *scope, struct error *error)
{
    if (session->standalone)
        return open_standalone(session, scope, error);
    if (session_load_key(session, error) < 0 || session_check_scope(session, scope, error) < 0 ||
        session_connect(session, error) < 0)
        return -1;
    return session_greet(session, error);
}

int session_reopen(struct session *session, struct json_object *scope, struct error *error)
{
    connection_close(&session->connection);
    standalone_stop(&session->daemon);
    json_object_put(session->hello);
    session->hello = NULL;
    if (session->standalone)
        return open_standalone(session, scope, error);
    return session_connect(session, error) < 0 ? -1 : session_greet(session, error);
}

void session_close(struct session *session)
{
    connection_close(&session->connection);
    standalone_stop(&session->daemon);
    explicit_bzero(&session->key, sizeof session->key);
    free(session->key_path);
    json_object_put(session->hello);
    *session = SESSION_INIT;
}
