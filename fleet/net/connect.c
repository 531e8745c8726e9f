#include "fleet/net/connect.h"

#include "client/cli/print/terminal.h"
#include "proto/base/text.h"

#include <stdio.h>

#define MAX_SERVERS 16
#define LOGIN_MAX_BYTES (4 * KIB)

/* A silent server is left within 1.5 s, which is soon enough for channels to outlast it. */
#define PING_INTERVAL_MS 500
#define MAX_PINGS_OUT 2
#define CONNECT_TIMEOUT_MS 1000
#define CONNECT_TRIES 4
#define CONNECT_PATIENCE_MS 4000
#define RECONNECT_WAIT_MS 100
#define WRITE_DEADLINE_MS 1000
#define RECONNECT_BUFFER_BYTES 1 /* 0 would mean 8 MiB. What was not sent is sent again by whoever needs it */

static void hide_password(char *url)
{
    char *scheme_end = strstr(url, "://"), *start = scheme_end ? scheme_end + strlen("://") : url;
    const char *at = strrchr(start, '@');

    if (at)
        memmove(start, at + 1, strlen(at + 1) + 1);
}

char *nats_server_name(natsConnection *connection)
{
    char url[1024] = "";

    if (natsConnection_GetConnectedUrl(connection, url, sizeof url) != NATS_OK || !*url)
        return NULL;
    hide_password(url);
    return must(strdup(url));
}

static void on_disconnected(natsConnection *connection, UNUSED void *context)
{
    if (!natsConnection_IsClosed(connection))
        say("the connection to NATS broke; trying again");
}

static void on_reconnected(natsConnection *connection, UNUSED void *context)
{
    auto_free char *server = nats_server_name(connection);

    say("connected to NATS again, at %s", server ?: "a server that has gone since");
}

static void on_trouble(natsConnection *connection, UNUSED natsSubscription *subscription, natsStatus status,
                       UNUSED void *context)
{
    const char *said = NULL;

    natsConnection_GetLastError(connection, &said);
    say("NATS says: %s", said && *said ? said : natsStatus_GetText(status));
}

/* libnats puts its own file and line in front. */
static const char *last_words(natsStatus status)
{
    const char *said = nats_GetLastError(NULL), *cause = said ? strstr(said, "): ") : NULL;

    return cause ? cause + strlen("): ") : natsStatus_GetText(status);
}

static int check_flag(natsStatus status, const char *flag, struct error *error)
{
    return status == NATS_OK ? 0 : error_invalid(error, "%s: %s", flag, last_words(status));
}

/* `shown` becomes the list for messages. */
static int set_servers(natsOptions *settings, const char *list, char *shown, struct error *error)
{
    auto_free char *copy = must(strdup(list));
    char *urls[MAX_SERVERS], *rest = NULL;
    int count = 0;

    for (char *url = strtok_r(copy, ", ", &rest); url; url = strtok_r(NULL, ", ", &rest)) {
        if (count == MAX_SERVERS)
            return error_invalid(error, "--nats: give %d servers at most; they tell of the others", MAX_SERVERS);
        urls[count++] = url;
    }
    if (count == 0)
        return error_invalid(error, "--nats: give the server's address, such as nats://127.0.0.1:4222");
    if (check_flag(natsOptions_SetServers(settings, (const char **)urls, count), "--nats", error) < 0)
        return -1;
    for (int i = 0; i < count; i++) {
        hide_password(urls[i]);
        shown = stpcpy(stpcpy(shown, i > 0 ? "," : ""), urls[i]);
    }
    return 0;
}

static int set_login(natsOptions *settings, const char *path, struct error *error)
{
    struct bytes text;

    if (text_read_file(path, LOGIN_MAX_BYTES, &text, error) < 0)
        return error_prefix(error, "--login-file");
    auto_free char *login = (char *)text.data;
    login[strcspn(login, "\r\n")] = '\0';
    char *colon = strchr(login, ':');
    if (!*login)
        return error_invalid(error, "--login-file: %s must begin with USER:PASSWORD, or a token", path);
    if (colon)
        *colon = '\0';
    return check_flag(colon ? natsOptions_SetUserInfo(settings, login, colon + 1)
                            : natsOptions_SetToken(settings, login),
                      "--login-file", error);
}

static int set_security(natsOptions *settings, struct json_object *options, struct error *error)
{
    static const char *const files[] = { "--credentials", "--tls-ca", "--tls-cert", "--tls-key" };
    const char *login = get_string(options, "--login-file"), *credentials = get_string(options, "--credentials");
    const char *authority = get_string(options, "--tls-ca"), *certificate = get_string(options, "--tls-cert");

    for (size_t i = 0; i < COUNT(files); i++) {
        const char *path = get_string(options, files[i]);
        if (path && access(path, R_OK) < 0)
            return error_invalid(error, "%s: %s: %s", files[i], path, strerror(errno));
    }
    if (authority || certificate || strstr(get_string(options, "--nats"), "tls://"))
        natsOptions_SetSecure(settings, true);
    if ((login && set_login(settings, login, error) < 0) ||
        (credentials && check_flag(natsOptions_SetUserCredentialsFromFiles(settings, credentials, NULL),
                                   "--credentials", error) < 0) ||
        (authority && check_flag(natsOptions_LoadCATrustedCertificates(settings, authority), "--tls-ca", error) < 0))
        return -1;
    if (!certificate)
        return 0;
    return check_flag(natsOptions_LoadCertificatesChain(settings, certificate, get_string(options, "--tls-key")),
                      "--tls-cert", error);
}

static int explain(natsStatus status, const char *servers, struct error *error)
{
    const char *said = last_words(status);

    if (status == NATS_CONNECTION_AUTH_FAILED || strcasestr(said, "authorization") || strcasestr(said, "authenticat"))
        return error_invalid(error,
                             "the NATS server at %s refused the credentials (%s); check --login-file or "
                             "--credentials",
                             servers, said);
    if (status == NATS_SECURE_CONNECTION_WANTED)
        return error_invalid(error, "the NATS server at %s offers no TLS, which was asked for", servers);
    if (status == NATS_SSL_ERROR || status == NATS_SECURE_CONNECTION_REQUIRED)
        return error_invalid(error,
                             "TLS with the NATS server at %s failed (%s); check --tls-ca and --tls-cert, and "
                             "that the server's certificate has this name",
                             servers, said);
    if (strstr(said, "got ''"))
        return error_invalid(error,
                             "the NATS server at %s hung up at once; if it wants TLS with a client's "
                             "certificate, check --tls-cert",
                             servers);
    if (status == NATS_NO_SERVER || status == NATS_TIMEOUT)
        return error_invalid(error, "no NATS server answers at %s; start one with `nats-server -js`, or check --nats",
                             servers);
    return error_invalid(error, "cannot connect to the NATS server at %s: %s", servers, said);
}

/* A busy server can miss one timeout, and libnats 3.4 leaves out a signature that begins with a zero byte. */
static natsStatus connect_patiently(natsConnection **out, natsOptions *settings)
{
    uint64_t until_us = monotonic_us() + CONNECT_PATIENCE_MS * 1000ULL;
    natsStatus status;
    int tries = 0;

    do
        status = natsConnection_Connect(out, settings);
    while (status != NATS_OK && ++tries < CONNECT_TRIES && monotonic_us() < until_us);
    return status;
}

static void options_drop(natsOptions **settings)
{
    natsOptions_Destroy(*settings);
}

int nats_connect(struct json_object *options, const char *name, natsConnectionHandler on_closed, void *context,
                 natsConnection **out, struct error *error)
{
    __attribute__((cleanup(options_drop))) natsOptions *settings = NULL;
    const char *list = get_string(options, "--nats");
    auto_free char *shown = must(calloc(1, strlen(list) + 1));

    natsOptions_Create(&settings);
    if (set_servers(must(settings), list, shown, error) < 0 || set_security(settings, options, error) < 0)
        return -1;
    natsOptions_SetName(settings, name);
    natsOptions_SetSendAsap(settings, true); /* otherwise each message waits a millisecond for others */
    natsOptions_SetPingInterval(settings, PING_INTERVAL_MS);
    natsOptions_SetMaxPingsOut(settings, MAX_PINGS_OUT);
    natsOptions_SetTimeout(settings, CONNECT_TIMEOUT_MS);
    natsOptions_SetWriteDeadline(settings, WRITE_DEADLINE_MS);
    natsOptions_SetMaxReconnect(settings, -1);
    natsOptions_SetReconnectWait(settings, RECONNECT_WAIT_MS);
    natsOptions_SetReconnectJitter(settings, RECONNECT_WAIT_MS, RECONNECT_WAIT_MS);
    natsOptions_SetReconnectBufSize(settings, RECONNECT_BUFFER_BYTES);
    natsOptions_SetDisconnectedCB(settings, on_disconnected, NULL);
    natsOptions_SetReconnectedCB(settings, on_reconnected, NULL);
    natsOptions_SetErrorHandler(settings, on_trouble, NULL);
    natsOptions_SetClosedCB(settings, on_closed, context);
    natsStatus status = connect_patiently(out, settings);
    return status == NATS_OK ? 0 : explain(status, shown, error);
}
