/* The heads of HTTP/1 messages: read strictly, and written anew so that the next reader sees what we saw. */
#pragma once

#include "proto/scope/destination.h"
#include "proxy/parse/http_body.h"
#include "proxy/parse/http_text.h"

#define HTTP_HEAD_MAX_BYTES (32 * KIB)
#define HTTP_REWRITTEN_MAX_BYTES (2 * HTTP_HEAD_MAX_BYTES) /* each line may gain a CR */
#define HTTP_MAX_OPTIONS 32

/* Its spans point into the bytes that were parsed. */
struct http_head {
    struct span method, path; /* a request's */
    struct destination target;
    bool is_connect, is_head, is_https;
    struct span status; /* a response's, such as "200 OK" */
    unsigned code;

    bool is_response, is_own;
    struct span fields;
    struct span options[HTTP_MAX_OPTIONS]; /* what Connection lists */
    size_t option_count;
    struct span host; /* the last such field */
    size_t host_count;
    bool asks_websocket;
    struct span codings; /* Transfer-Encoding */
    bool is_old, closes; /* HTTP/1.0; the connection ends after it */
    bool chunked, has_length;
    uint64_t length;
    struct body body;

    const char *problem;
    bool too_large;
};

/* Each returns the head's size, 0 if more must come, or -1 with `problem` set. */
ssize_t http_parse_request(const void *data, size_t size, struct http_head *head);
ssize_t http_parse_response(const void *data, size_t size, bool answers_head, struct http_head *head);
/* For a request to a server itself, inside a tunnel. `target` is what its Host says, and is_https as given. */
ssize_t http_parse_own_request(const void *data, size_t size, bool is_https, struct http_head *head);
/* For a response with the code 101, where that was asked for. */
ssize_t http_parse_switch(const void *data, size_t size, struct http_head *head);

/* Each writes at most HTTP_REWRITTEN_MAX_BYTES and returns the size. */
size_t http_write_request(const struct http_head *head, bool to_proxy, char *out);
/* `ending` is what follows the fields that are kept, with the empty line. */
size_t http_write_request_with(const struct http_head *head, bool to_proxy, const char *ending, char *out);
size_t http_write_response(const struct http_head *head, bool keep_alive, char *out);
