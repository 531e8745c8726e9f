#include "proxy/parse/http_head.h"

#include <inttypes.h>
#include <stdio.h>

#define SCHEME "http://"
#define USUAL_PORT 80

static const char *read_version(struct span word, struct http_head *head)
{
    if (word.size != 8 || memcmp(word.at, "HTTP/1.", 7) != 0 || (word.at[7] != '0' && word.at[7] != '1'))
        return "only HTTP/1.0 and HTTP/1.1 are spoken here";
    head->closes = head->is_old = word.at[7] == '0';
    return NULL;
}

static const char *read_url(struct span url, struct http_head *head)
{
    size_t start = strlen(SCHEME), end = start;

    if (url.size < start || !span_is((struct span){ url.at, start }, SCHEME))
        return "a request to a proxy needs a whole http:// URL; for anything else use CONNECT";
    while (end < url.size && url.at[end] != '/' && url.at[end] != '?')
        end++;
    head->path = (struct span){ url.at + end, url.size - end };
    return destination_parse(url.at + start, end - start, USUAL_PORT, &head->target);
}

static const char *read_request_line(struct span line, struct http_head *head)
{
    head->method = span_take_until(&line, ' ');
    struct span target = span_take_until(&line, ' ');

    if (!http_is_token(head->method) || memchr(target.at, '\t', target.size))
        return "the request line is malformed";
    head->is_connect = span_is(head->method, "CONNECT");
    head->is_head = span_is(head->method, "HEAD");
    const char *problem = read_version(line, head);
    if (problem)
        return problem;
    return head->is_connect ? destination_parse(target.at, target.size, 0, &head->target) : read_url(target, head);
}

static const char *read_status_line(struct span line, struct http_head *head)
{
    const char *problem = read_version(span_take_until(&line, ' '), head);
    uint64_t code;

    head->status = line;
    struct span digits = span_take_until(&line, ' ');
    if (digits.size != 3 || !http_take_number(&digits, 10, &code) || code < 100)
        return "the status line is malformed";
    head->code = (unsigned)code;
    return problem;
}

static const char *read_field(struct span line, struct http_head *head)
{
    struct span name, value;
    uint64_t length;

    if (!http_split_field(line, &name, &value))
        return "a header field is malformed or folded";
    if (span_is(name, "content-length")) {
        if (!http_take_number(&value, 10, &length) || value.size > 0 || (head->has_length && length != head->length))
            return "Content-Length must be one number";
        head->has_length = true;
        head->length = length;
    } else if (span_is(name, "transfer-encoding")) {
        if (head->chunked || head->is_old || !span_is(value, "chunked"))
            return "Transfer-Encoding must be \"chunked\", once, in HTTP/1.1";
        head->chunked = true;
    } else if (span_is(name, "connection") || span_is(name, "proxy-connection")) {
        while (value.size > 0)
            head->closes |= span_is(span_trim(span_take_until(&value, ',')), "close");
    }
    return head->chunked && head->has_length ? "Content-Length and Transfer-Encoding exclude each other" : NULL;
}

static ssize_t parse(const char *data, size_t size, const char *(*read_first)(struct span, struct http_head *),
                     struct http_head *head)
{
    struct span rest = { data, MIN(size, HTTP_HEAD_MAX_BYTES) }, line;

    for (*head = (struct http_head){ 0 }; !head->problem;) {
        int found = http_take_line(&rest, &line);
        if (found == 0 && size < HTTP_HEAD_MAX_BYTES)
            return 0;
        if (found <= 0) {
            head->too_large = found == 0;
            head->problem = found == 0 ? "the header is over 32 KiB" : "a line has a control character or no CRLF";
        } else if (!head->fields.at) {
            head->fields.at = rest.at;
            head->problem = read_first(line, head);
        } else if (line.size > 0) {
            head->problem = read_field(line, head);
        } else {
            head->fields.size = (size_t)(line.at - head->fields.at);
            if (head->chunked || head->length > 0)
                head->body = (struct body){ head->chunked ? BODY_CHUNK_SIZE : BODY_COUNTED, head->length };
            return rest.at - data;
        }
    }
    return -1;
}

ssize_t http_parse_request(const void *data, size_t size, struct http_head *head)
{
    ssize_t taken = parse(data, size, read_request_line, head);

    if (taken > 0 && head->is_connect && head->body.state != BODY_DONE)
        head->problem = "CONNECT takes no body";
    return head->problem ? -1 : taken;
}

ssize_t http_parse_response(const void *data, size_t size, bool answers_head, struct http_head *head)
{
    ssize_t taken = parse(data, size, read_status_line, head);

    if (taken <= 0)
        return taken;
    if (head->code == 101)
        head->problem = "it switches protocols, which was not asked for";
    else if (answers_head || head->code < 200 || head->code == 204 || head->code == 304)
        head->body = (struct body){ BODY_DONE, 0 };
    else if (!head->chunked && !head->has_length)
        head->body = (struct body){ BODY_UNTIL_CLOSE, UINT64_MAX };
    return head->problem ? -1 : taken;
}

/* Some servers take "_" for "-" in a field's name. */
static bool is_named(struct span name, const char *wanted)
{
    for (size_t i = 0; i < name.size; i++)
        if (!wanted[i] || (name.at[i] == '_' ? '-' : name.at[i] | 0x20) != wanted[i])
            return false;
    return !wanted[name.size];
}

/* These say where a message goes, where it ends or what becomes of the connection, and all that is ours to say. */
static bool is_ours(struct span name)
{
    static const char *const ours[] = {
        "host",       "content-length", "transfer-encoding", "connection",          "proxy-connection",
        "keep-alive", "upgrade",        "http2-settings",    "proxy-authorization",
    };

    for (size_t i = 0; i < COUNT(ours); i++)
        if (is_named(name, ours[i]))
            return true;
    return false;
}

static char *put(char *out, struct span span)
{
    return mempcpy(out, span.at, span.size);
}

static char *write_fields(const struct http_head *head, const char *ending, char *out)
{
    struct span rest = head->fields, line, name, value;

    while (http_take_line(&rest, &line) > 0)
        if (http_split_field(line, &name, &value) && !is_ours(name))
            out = stpcpy(put(out, line), "\r\n");
    if (head->has_length)
        out += sprintf(out, "Content-Length: %" PRIu64 "\r\n", head->length);
    if (head->chunked)
        out = stpcpy(out, "Transfer-Encoding: chunked\r\n");
    return stpcpy(out, ending);
}

size_t http_write_request(const struct http_head *head, char *out)
{
    const struct destination *target = &head->target;
    char host[DESTINATION_TEXT_BYTES];

    char *at = stpcpy(put(out, head->method), head->path.size > 0 && head->path.at[0] == '/' ? " " : " /");
    at = put(at, head->path);
    at += sprintf(at, " HTTP/1.%d\r\nHost: %s\r\n", !head->is_old,
                  target->port == USUAL_PORT ? destination_host_text(target, host) : destination_text(target, host));
    return (size_t)(write_fields(head, "Connection: close\r\n\r\n", at) - out);
}

size_t http_write_response(const struct http_head *head, bool keep_alive, char *out)
{
    char *at = stpcpy(put(stpcpy(out, "HTTP/1.1 "), head->status), "\r\n");

    return (size_t)(write_fields(head, keep_alive || head->code < 200 ? "\r\n" : "Connection: close\r\n\r\n", at) -
                    out);
}
