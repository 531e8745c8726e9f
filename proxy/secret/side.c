#include "proxy/secret/side.h"

#include "proxy/secret/authority.h"
#include "proxy/secret/trust.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#define READ_AHEAD_BYTES (128 * KIB)
#define PIECES_IN_A_SEND 32

static const unsigned char only_http1[] = "\x08http/1.1";
static SSL_CTX *as_server, *as_client;
static BIO_METHOD *wire;

static int wire_read(BIO *bio, char *data, int size)
{
    struct side *side = BIO_get_data(bio);

    BIO_clear_retry_flags(bio);
    if (evbuffer_get_length(side->early) > 0)
        return evbuffer_remove(side->early, data, (size_t)size);
    ssize_t got = recv(side->socket, data, (size_t)size, 0);
    if (got < 0 && errno == EAGAIN)
        BIO_set_retry_read(bio);
    else if (got > 0 && side->received)
        *side->received += (uint64_t)got;
    return (int)got;
}

static void queue(struct side *side, const void *data, size_t size)
{
    if (side->is_reset)
        return;
    if (evbuffer_add(side->unsent, data, size) < 0)
        abort();
    if (side->sent)
        *side->sent += size;
}

static int wire_write(BIO *bio, const char *data, int size)
{
    queue(BIO_get_data(bio), data, (size_t)size);
    return size;
}

static long wire_control(UNUSED BIO *bio, int command, UNUSED long number, UNUSED void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static int choose_protocol(UNUSED SSL *tls, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, UNUSED void *context)
{
    int found =
        SSL_select_next_proto((unsigned char **)chosen, size, only_http1, sizeof only_http1 - 1, offered, offered_size);

    return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        return NULL;
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_security_level(context, 2);
    SSL_CTX_set_read_ahead(context, true);
    return context;
}

bool sides_start(void)
{
    as_server = new_context(TLS_server_method());
    as_client = new_context(TLS_client_method());
    wire = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "wire");
    if (!as_server || !as_client || !wire)
        return false;
    SSL_CTX_set_alpn_select_cb(as_server, choose_protocol, NULL);
    SSL_CTX_set_verify(as_client, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_read_buffer_len(as_client, READ_AHEAD_BYTES);
    /* These bytes never leave the host, so the cheapest cipher comes first. */
    return SSL_CTX_set_ciphersuites(as_server,
                                    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256") &&
           SSL_CTX_set_num_tickets(as_server, 0) &&
           SSL_CTX_set_alpn_protos(as_client, only_http1, sizeof only_http1 - 1) == 0 &&
           BIO_meth_set_read(wire, wire_read) && BIO_meth_set_write(wire, wire_write) &&
           BIO_meth_set_ctrl(wire, wire_control);
}

void side_open(struct side *side, int socket)
{
    *side = (struct side){ .socket = socket, .early = must(evbuffer_new()), .unsent = must(evbuffer_new()) };
}

static void begin_tls(struct side *side, SSL_CTX *context)
{
    BIO *bio = must(BIO_new(wire));

    BIO_set_data(bio, side);
    BIO_set_init(bio, true);
    side->tls = must(SSL_new(context));
    SSL_set_bio(side->tls, bio, bio);
}

void side_accept(struct side *side, const struct destination *host, struct buffer *first)
{
    if (evbuffer_add(side->early, buffer_unseen(first), buffer_unseen_size(first)) < 0)
        abort();
    buffer_skip(first, buffer_unseen_size(first));
    first->ended = false;
    begin_tls(side, as_server);
    SSL_set_accept_state(side->tls);
    side->has_failed = !authority_vouch(side->tls, host);
}

static bool expect(SSL *tls, const struct destination *host)
{
    X509_VERIFY_PARAM *wanted = SSL_get0_param(tls);
    const uint8_t *ipv4 = address_ipv4(&host->address);

    X509_VERIFY_PARAM_set_hostflags(wanted, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    if (host->kind == HOST_ADDRESS)
        return X509_VERIFY_PARAM_set1_ip(wanted, ipv4 ?: host->address.bytes, ipv4 ? 4 : sizeof host->address.bytes);
    return X509_VERIFY_PARAM_set1_host(wanted, host->name, 0) && SSL_set_tlsext_host_name(tls, host->name);
}

void side_connect(struct side *side, const struct destination *host)
{
    static bool has_roots;

    if (!has_roots)
        trust_fill(SSL_CTX_get_cert_store(as_client));
    has_roots = true;
    begin_tls(side, as_client);
    SSL_set_connect_state(side->tls);
    side->has_failed = !expect(side->tls, host);
}

void side_close(struct side *side)
{
    SSL_free(side->tls);
    evbuffer_free(side->early);
    evbuffer_free(side->unsent);
}

bool side_is_settled(struct side *side)
{
    if (!side->tls || side->has_failed || SSL_is_init_finished(side->tls))
        return true;
    ERR_clear_error();
    int cause = SSL_get_error(side->tls, SSL_do_handshake(side->tls));
    side->has_failed = cause != SSL_ERROR_NONE && cause != SSL_ERROR_WANT_READ;
    return cause != SSL_ERROR_WANT_READ;
}

bool side_read(struct side *side, struct buffer *into)
{
    bool changed = false;

    if (!side->tls)
        return buffer_fill(into, side->socket, side->received);
    ERR_clear_error();
    for (size_t room = buffer_make_room(into), got; room > 0 && !side->has_failed; room -= got, changed = true) {
        if (SSL_read_ex(side->tls, into->data + into->end, room, &got) == 1) {
            into->end += got;
            continue;
        }
        int cause = SSL_get_error(side->tls, 0);
        if (cause == SSL_ERROR_WANT_READ)
            break;
        side->has_failed = cause != SSL_ERROR_ZERO_RETURN;
        return into->ended = true;
    }
    return changed;
}

void side_write(struct side *side, const void *data, size_t size)
{
    size_t written;

    if (!side->tls)
        queue(side, data, size);
    else if (!side->has_failed && SSL_write_ex(side->tls, data, size, &written) != 1)
        side->is_reset = true;
}

bool side_flush(struct side *side)
{
    struct iovec pieces[PIECES_IN_A_SEND];
    int count = evbuffer_peek(side->unsent, -1, NULL, pieces, COUNT(pieces));

    if (evbuffer_get_length(side->unsent) == 0)
        return false;
    ssize_t sent = sendmsg(side->socket,
                           &(struct msghdr){ .msg_iov = pieces, .msg_iovlen = MIN((size_t)count, COUNT(pieces)) }, 0);
    if (sent < 0 && errno == EAGAIN)
        return false;
    side->is_reset |= sent < 0;
    evbuffer_drain(side->unsent, sent < 0 ? SIZE_MAX : (size_t)sent);
    return true;
}

void side_say_farewell(struct side *side)
{
    if (side->tls && !side->has_failed && SSL_is_init_finished(side->tls))
        SSL_shutdown(side->tls);
}
