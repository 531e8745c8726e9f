/* SOCKS5 with no authentication, and only its CONNECT command. */
#pragma once

#include "proto/scope/destination.h"

#define SOCKS_VERSION 5
#define SOCKS_REPLY_MAX_BYTES (7 + DESTINATION_TEXT_BYTES)

enum socks_code {
    SOCKS_GRANTED,
    SOCKS_FAILURE,
    SOCKS_NOT_ALLOWED,
    SOCKS_UNREACHABLE = 4,
    SOCKS_REFUSED,
    SOCKS_BAD_COMMAND = 7,
    SOCKS_BAD_ADDRESS,
};

/* Each returns the message's size, 0 if more must come, or -1. */
ssize_t socks_parse_greeting(const uint8_t *data, size_t size);
ssize_t socks_parse_request(const uint8_t *data, size_t size, struct destination *target, enum socks_code *refusal);

/* SOCKS has no text, so a refusal gives the `missing` rule, if there is one, as the reply's address and port. */
size_t socks_write_reply(enum socks_code code, const struct destination *missing, uint8_t *out);
