#include "client/cli/runs/client.h"

#include "client/cli/base/fields.h"
#include "client/cli/base/host.h"
#include "client/cli/results/explain.h"
#include "client/cli/standalone/secrets.h"
#include "proto/base/locations.h"
#include "proto/wire/request.h"

#include <stdio.h>
#include <sys/socket.h>

const struct flag socket_flags[] = {
    { "--socket", "PATH", "the daemon's socket (default: $SALLYPORT_SOCKET, yours, then the system's)", flag_set_text,
      offsetof(struct client, socket_flag) },
    { 0 },
};

const struct flag key_flags[] = {
    { "--key", "FILE", "your private key (default: $SALLYPORT_KEY, ~/.config/sallyport/client.key)", flag_set_text,
      offsetof(struct client, key_flag) },
    { 0 },
};

const struct flag standalone_flags[] = {
    { "--standalone", NULL, "use a private daemon and a throwaway key, granted what the flags ask", flag_set_true,
      offsetof(struct client, standalone) },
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

static const char *other_way(const struct client *client)
{
    return client->needs_lasting_daemon ? "" : ", or use `sallyport run --standalone`, which needs none";
}

int client_load_key(struct client *client, struct error *error)
{
    const char *named = flag_or_variable(client->key_flag, "SALLYPORT_KEY");

    client->key_path = named ? must(strdup(named)) : default_key_path();
    if (!named && (!client->key_path || (access(client->key_path, F_OK) < 0 && errno == ENOENT)))
        return error_invalid(error,
                             "no signing key at %s: name one with --key, make one with `sallyport keygen` or "
                             "`sallyport up`%s",
                             client->key_path ? client->key_path : "~/.config/sallyport/client.key", other_way(client));
    return private_key_load(client->key_path, &client->key, error);
}

static bool nobody_listens(int errnum)
{
    return errnum == ENOENT || errnum == ENOTDIR || errnum == ECONNREFUSED;
}

int client_connect(struct client *client, struct error *error)
{
    const char *path = flag_or_variable(client->socket_flag, "SALLYPORT_SOCKET");
    auto_free char *own = path ? NULL : find_user_socket();
    bool own_is_absent = false;

    if (own) {
        if (connection_open(&client->connection, own) == 0)
            return 0;
        own_is_absent = nobody_listens(errno);
        path = own_is_absent ? NULL : own;
    }
    path = path ? path : SYSTEM_SOCKET;
    if (connection_open(&client->connection, path) == 0)
        return 0;
    if (nobody_listens(errno))
        return error_invalid(
            error, "no daemon listens at %s%s%s: start one with `sallyport up`, name its socket with --socket%s",
            own_is_absent ? own : "", own_is_absent ? " or " : "", path, other_way(client));
    return error_invalid(error, "cannot connect to %s: %s%s", path, strerror(errno),
                         errno == EACCES ? "; ask its operator to add you to the socket's group" : "");
}

int client_ask(struct client *client, const char *method, struct json_object *params, struct json_object **result,
               struct error *error)
{
    auto_json struct json_object *reply = NULL;

    if (connection_call(&client->connection, method, params, CALL_TIMEOUT_MS, &reply, error) < 0)
        return -1;
    if (get_field(reply, "error")) {
        auto_free char *line = explain_refusal(get_field(reply, "error"));
        return error_invalid(error, "%s", line);
    }
    *result = json_object_get(get_field(reply, "result"));
    return 0;
}

int client_sign(const struct client *client, struct json_object *request, struct signed_request *out,
                struct error *error)
{
    return request_sign(request, &client->key, get_string(client->hello, "audience"), REQUEST_LIFETIME_S, out, error);
}

int client_act(struct client *client, struct json_object *request, struct json_object **result, struct error *error)
{
    auto_signed struct signed_request signed_request = { 0 };

    if (client_sign(client, request, &signed_request, error) < 0)
        return -1;
    return client_ask(client, signed_request.method, signed_request.envelope, result, error);
}

int client_ask_status(struct client *client, struct json_object **status, struct error *error)
{
    if (client_ask(client, "status", NULL, status, error) < 0)
        return -1;
    struct json_object *runs = get_field(*status, "runs");
    for (int64_t after = get_integer(*status, "next"); after > 0 && list_length(runs) > 0;) {
        auto_json struct json_object *params = must(json_object_new_object());
        auto_json struct json_object *page = NULL;

        put_integer(params, "after", after);
        if (client_ask(client, "status", params, &page, error) < 0)
            return -1;
        list_extend(runs, get_field(page, "runs"));
        after = get_integer(page, "next");
    }
    if (get_field(*status, "next"))
        json_object_object_del(*status, "next");
    return 0;
}

int client_greet(struct client *client, struct error *error)
{
    if (client_ask(client, "hello", NULL, &client->hello, error) < 0)
        return -1;
    if (get_integer(client->hello, "protocol") != PROTOCOL_VERSION || !get_string(client->hello, "audience"))
        return error_invalid(error, "the daemon does not speak protocol %d; use the sallyport that came with it",
                             PROTOCOL_VERSION);
    return 0;
}

/* A peer whose pid we cannot see is outside our PID namespace, where our own pid could be a relay's. */
bool client_is_direct(const struct client *client)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    return get_integer(client->hello, "peer_pid") == getpid() &&
           getsockopt(client->connection.fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid != 0;
}

struct json_object *refusal_kept_result(struct json_object *refusal, uint64_t streamed_bytes)
{
    struct json_object *data = get_field(refusal, "data");

    return (uint64_t)get_integer(data, "streamed_bytes") == streamed_bytes ? get_field(data, "result") : NULL;
}

int client_check_scope(const struct client *client, struct json_object *scope, struct error *error)
{
    const char *folder = client->key_path ? scope_folder_holding(scope, client->key_path) : NULL;

    if (folder)
        return error_invalid(error,
                             "refusing to mount %s: it holds the signing key %s, with which the program could sign "
                             "requests of its own; move the key or mount a narrower folder",
                             folder, client->key_path);
    return 0;
}

static int open_standalone(struct client *client, struct json_object *scope, struct error *error)
{
    if (client->socket_flag || client->key_flag)
        return error_invalid(error, "--standalone makes its own daemon and key: drop it, or drop %s",
                             client->socket_flag ? "--socket" : "--key");
    if (get_field(scope, "image"))
        return error_invalid(
            error, "the daemon of --standalone is new each time, so it has no images: start one that lasts with "
                   "`sallyport up`, get the image with `sallyport image pull` or `import`, and drop --standalone");
    private_key_generate(&client->key);
    if (standalone_start(&client->daemon, &client->key.public, scope, &client->connection, error) < 0)
        return -1;
    return client_greet(client, error) < 0 ? standalone_failed(&client->daemon, error) : 0;
}

int client_open(struct client *client, struct json_object *scope, struct error *error)
{
    if (client->standalone)
        return open_standalone(client, scope, error);
    client->needs_lasting_daemon |= get_field(scope, "image") != NULL;
    if (secrets_check(scope, false, error) < 0 || client_load_key(client, error) < 0 ||
        client_check_scope(client, scope, error) < 0 || client_connect(client, error) < 0)
        return -1;
    return client_greet(client, error);
}

int client_reopen(struct client *client, struct json_object *scope, struct error *error)
{
    connection_close(&client->connection);
    standalone_stop(&client->daemon);
    json_object_put(client->hello);
    client->hello = NULL;
    if (client->standalone)
        return open_standalone(client, scope, error);
    return client_connect(client, error) < 0 ? -1 : client_greet(client, error);
}

void client_close(struct client *client)
{
    connection_close(&client->connection);
    standalone_stop(&client->daemon);
    explicit_bzero(&client->key, sizeof client->key);
    free(client->key_path);
    json_object_put(client->hello);
    *client = CLIENT_INIT;
}
