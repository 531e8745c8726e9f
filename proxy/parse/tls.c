#include "proxy/parse/tls.h"

enum {
    RECORD_FIRST_TYPE = 20,
    RECORD_ALERT = 21,
    RECORD_HANDSHAKE = 22,
    RECORD_LAST_TYPE = 24,
    RECORD_HEADER_BYTES = 5
};
enum { MAJOR_VERSION = 3, CLIENT_HELLO = 1, MESSAGE_HEADER_BYTES = 4, VERSION_AND_RANDOM_BYTES = 34 };
enum { EXTENSION_SERVER_NAME = 0, NAME_TYPE_HOST = 0 };

/* Reading past the end spoils a reader for good, so that one check at the end is enough. */
struct reader {
    const uint8_t *at;
    size_t left;
    bool spoiled;
};

static struct reader take(struct reader *reader, size_t size)
{
    struct reader part = { reader->at, size, reader->spoiled || size > reader->left };

    if (part.spoiled)
        return *reader = (struct reader){ reader->at, 0, true };
    reader->at += size;
    reader->left -= size;
    return part;
}

static size_t big_endian(const uint8_t *data, size_t width)
{
    size_t number = 0;

    for (size_t i = 0; i < width; i++)
        number = number << 8 | data[i];
    return number;
}

static size_t take_number(struct reader *reader, size_t width)
{
    struct reader part = take(reader, width);
    return big_endian(part.at, part.left);
}

static struct reader take_vector(struct reader *reader, size_t width)
{
    return take(reader, take_number(reader, width));
}

static bool is_used_up(const struct reader *reader)
{
    return !reader->spoiled && reader->left == 0;
}

/* Exactly one name: of several, a server might choose another than we did. */
static bool read_server_name(struct reader extension, uint16_t port, struct tls_name *name)
{
    struct reader list = take_vector(&extension, 2);
    size_t type = take_number(&list, 1);
    struct reader host = take_vector(&list, 2);

    if (name->given || type != NAME_TYPE_HOST || !is_used_up(&list) || !is_used_up(&extension))
        return false;
    name->given = true;
    return !destination_from_host((const char *)host.at, host.left, port, &name->host);
}

static bool read_hello(struct reader hello, uint16_t port, struct tls_name *name)
{
    take(&hello, MESSAGE_HEADER_BYTES + VERSION_AND_RANDOM_BYTES);
    take_vector(&hello, 1); /* legacy_session_id */
    take_vector(&hello, 2); /* ciphers */
    take_vector(&hello, 1); /* compression */
    if (is_used_up(&hello))
        return true;

    struct reader extensions = take_vector(&hello, 2);
    while (extensions.left > 0) {
        size_t type = take_number(&extensions, 2);
        struct reader extension = take_vector(&extensions, 2);
        if (type == EXTENSION_SERVER_NAME && !read_server_name(extension, port, name))
            return false;
    }
    return is_used_up(&extensions) && is_used_up(&hello);
}

/* A ClientHello may be cut into any number of records, and must end where one of them does. */
static ssize_t reassemble_hello(const uint8_t *data, size_t size, uint16_t port, struct tls_name *name)
{
    uint8_t message[TLS_HELLO_MAX_BYTES];
    struct reader records = { data, MIN(size, sizeof message), false };
    size_t copied = 0, wanted = SIZE_MAX;

    while (copied < wanted) {
        struct reader header = take(&records, RECORD_HEADER_BYTES - 2), fragment = take_vector(&records, 2);
        if (records.spoiled)
            return size < sizeof message ? 0 : -1;
        if (header.at[0] != RECORD_HANDSHAKE || fragment.left == 0)
            return -1;
        memcpy(message + copied, fragment.at, fragment.left);
        copied += fragment.left;
        if (copied >= MESSAGE_HEADER_BYTES)
            wanted = MESSAGE_HEADER_BYTES + big_endian(message + 1, 3);
    }
    if (copied != wanted || message[0] != CLIENT_HELLO ||
        !read_hello((struct reader){ message, copied, false }, port, name))
        return -1;
    return records.at - data;
}

/*
 * A server can ask for a second ClientHello. Other handshake records after the first may be encrypted, and so begin
 * with any byte, but those are never short and next to never have a hello's type, size and version too.
 */
static bool begins_hello(const uint8_t *body, size_t size)
{
    return size <= MESSAGE_HEADER_BYTES ? size == 0 || body[0] == CLIENT_HELLO
                                        : body[0] == CLIENT_HELLO && body[1] <= 2 && body[4] == MAJOR_VERSION;
}

/*
 * Some servers ignore a record's version, so an odd one must not hide a ClientHello, or an alert or ChangeCipherSpec
 * ahead of it. More than the type is looked at, since other protocols begin with a length, which may be any byte.
 */
static enum tls_state recognize(const uint8_t *data, size_t size)
{
    if (size > 0 && (data[0] < RECORD_FIRST_TYPE || data[0] > RECORD_LAST_TYPE))
        return TLS_OTHER_PROTOCOL;
    if (size > 1 && data[1] == MAJOR_VERSION)
        return TLS_BEFORE_HELLO;
    if (size <= RECORD_HEADER_BYTES)
        return TLS_UNDECIDED;
    size_t length = big_endian(data + 3, 2);
    bool fits = data[0] == RECORD_HANDSHAKE ? length > 0 && data[RECORD_HEADER_BYTES] == CLIENT_HELLO
                                            : length == (data[0] == RECORD_ALERT ? 2U : 1U);
    return fits ? TLS_BEFORE_HELLO : TLS_OTHER_PROTOCOL;
}

static ssize_t pass_record(struct tls_watch *watch, size_t size)
{
    size_t passed = MIN(size, watch->record_left);

    watch->record_left -= passed;
    return (ssize_t)passed;
}

ssize_t tls_scan(struct tls_watch *watch, const uint8_t *data, size_t size, uint16_t port, struct tls_name *name)
{
    name->given = false;
    if (watch->state == TLS_UNDECIDED)
        watch->state = recognize(data, size);
    if (watch->state == TLS_UNDECIDED)
        return 0;
    if (watch->state == TLS_OTHER_PROTOCOL)
        return (ssize_t)size;
    if (watch->record_left > 0)
        return pass_record(watch, size);
    if (size < RECORD_HEADER_BYTES)
        return 0;

    size_t length = big_endian(data + 3, 2);
    if (data[0] == RECORD_HANDSHAKE) {
        if (size < RECORD_HEADER_BYTES + MIN(length, MESSAGE_HEADER_BYTES + 1))
            return 0;
        if (watch->state == TLS_BEFORE_HELLO || begins_hello(data + RECORD_HEADER_BYTES, length)) {
            ssize_t taken = reassemble_hello(data, size, port, name);
            if (taken > 0)
                watch->state = TLS_AFTER_HELLO;
            return taken;
        }
    }
    watch->record_left = RECORD_HEADER_BYTES + length;
    return pass_record(watch, size);
}
