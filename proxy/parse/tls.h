/* Follows what a client sends into a tunnel and, if that is TLS, finds the name in each ClientHello. */
#pragma once

#include "proto/scope/destination.h"

#define TLS_HELLO_MAX_BYTES (32 * KIB) /* with the headers of its records */

enum tls_state { TLS_UNDECIDED, TLS_OTHER_PROTOCOL, TLS_BEFORE_HELLO, TLS_AFTER_HELLO };

struct tls_watch {
    enum tls_state state;
    size_t record_left;
};

struct tls_name {
    bool given;
    struct destination host;
};

/*
 * Takes one step. Returns how many of these bytes it covered, 0 if more must come first, or -1 for a ClientHello that
 * cannot be read. A step covers all of a ClientHello or none of it; `name` then holds its host, with `port`.
 */
ssize_t tls_scan(struct tls_watch *watch, const uint8_t *data, size_t size, uint16_t port, struct tls_name *name);
