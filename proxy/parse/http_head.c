#include "proxy/parse/http_head.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#define SCHEME "http://"
#define SECURE_SCHEME "https://"
#define USUAL_PORT 80
#define SECURE_PORT 443

static const char *read_version(struct span word, struct http_head *head)
{
    if (word.size != 8 || memcmp(word.at, "HTTP/1.", 7) != 0 || (word.at[7] != '0' && word.at[7] != '1'))
        return "only HTTP/1.0 and HTTP/1.1 are spoken here";
    head->closes = head->is_old = word.at[7] == '0';
    return NULL;
}

static bool begins_with(struct span span, const char *word)
{
    return span_is((struct span){ span.at, MIN(span.size, strlen(word)) }, word);
}

static const char *read_url(struct span url, struct http_head *head)
{
    head->is_https = begins_with(url, SECURE_SCHEME);
    size_t start = strlen(head->is_https ? SECURE_SCHEME : SCHEME), end = start;

    if (!head->is_https && !begins_with(url, SCHEME))
        return "a request to a proxy needs a whole http:// URL; for anything else use CONNECT";
    while (end < url.size && url.at[end] != '/' && url.at[end] != '?')
        end++;
    head->path = (struct span){ url.at + end, url.size - end };
    return destination_parse(url.at + start, end - start, head->is_https ? SECURE_PORT : USUAL_PORT, &head->target);
}

/* Python leaves out the brackets of an IPv6 address. CONNECT must give a port, so what follows the last colon is one.
 */
static const char *read_authority(struct span text, struct destination *target)
{
    const char *first = memchr(text.at, ':', text.size), *last = memrchr(text.at, ':', text.size);
    char bracketed[DESTINATION_TEXT_BYTES];

    if (first == last || text.at[0] == '[' || text.size + 2 >= sizeof bracketed)
        return destination_parse(text.at, text.size, 0, target);
    int host = (int)(last - text.at);
    snprintf(bracketed, sizeof bracketed, "[%.*s]%.*s", host, text.at, (int)text.size - host, last);
    return destination_parse(bracketed, text.size + 2, 0, target);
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
    if (head->is_own) {
        head->path = target;
        return target.size > 0 && target.at[0] == '/' && !head->is_connect ? NULL : "a request must name a path";
    }
    return head->is_connect ? read_authority(target, &head->target) : read_url(target, head);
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

/* A server may repeat the number in a list. */
static const char *read_length(struct span value, struct http_head *head)
{
    uint64_t length;

    do {
        struct span item = head->is_response ? span_trim(span_take_until(&value, ',')) : value;
        if (!http_take_number(&item, 10, &length) || item.size > 0 || (head->has_length && length != head->length))
            return "Content-Length must be one number";
        head->has_length = true;
        head->length = length;
    } while (head->is_response && value.size > 0);
    return NULL;
}

/* A response may have other codings. It is in chunks if that is the last, and otherwise ends with the connection. */
static const char *read_codings(struct span value, struct http_head *head)
{
    bool repeated = head->codings.at != NULL;
    struct span last = value;

    head->codings = value;
    while (head->is_response && value.size > 0)
        last = span_trim(span_take_until(&value, ','));
    head->chunked = span_is(last, "chunked");
    if (repeated || head->is_old || (!head->chunked && !head->is_response))
        return "Transfer-Encoding must be \"chunked\", once, in HTTP/1.1";
    return NULL;
}

static const char *read_options(struct span value, struct http_head *head)
{
    while (value.size > 0) {
        struct span option = span_trim(span_take_until(&value, ','));
        if (head->option_count == HTTP_MAX_OPTIONS)
            return "Connection lists over 32 names";
        head->options[head->option_count++] = option;
        head->closes |= span_is(option, "close");
    }
    return NULL;
}

static bool is_folded(const struct http_head *head, struct span line)
{
    return head->is_response && line.at != head->fields.at && (line.at[0] == ' ' || line.at[0] == '\t');
}

static const char *read_field(struct span line, struct http_head *head)
{
    struct span name, value;
    const char *problem = NULL;

    if (is_folded(head, line))
        return NULL;
    if (!http_split_field(line, &name, &value, head->is_response))
        return "a header field is malformed or folded";
    if (span_is(name, "content-length"))
        problem = read_length(value, head);
    else if (span_is(name, "transfer-encoding"))
        problem = read_codings(value, head);
    else if (span_is(name, "connection") || span_is(name, "proxy-connection"))
        problem = read_options(value, head);
    else if (span_is(name, "upgrade"))
        head->asks_websocket = span_is(value, "websocket");
    if (span_is(name, "host")) {
        head->host = value;
        head->host_count++;
    }
    if (!problem && head->chunked && head->has_length && !head->is_response)
        return "Content-Length and Transfer-Encoding exclude each other";
    return problem;
}

enum kind { PROXY_REQUEST, OWN_REQUEST, RESPONSE };

static ssize_t parse(const char *data, size_t size, enum kind kind, struct http_head *head)
{
    bool is_response = kind == RESPONSE;
    struct span rest = { data, MIN(size, HTTP_HEAD_MAX_BYTES) }, line;

    for (*head = (struct http_head){ .is_response = is_response, .is_own = kind == OWN_REQUEST }; !head->problem;) {
        int found = http_take_line(&rest, &line, is_response);
        if (found == 0 && size < HTTP_HEAD_MAX_BYTES)
            return 0;
        if (found <= 0) {
            head->too_large = found == 0;
            head->problem = found == 0 ? "the header is over 32 KiB" : "a line has a control character or no CRLF";
        } else if (!head->fields.at) {
            head->fields.at = rest.at;
            head->problem = is_response ? read_status_line(line, head) : read_request_line(line, head);
        } else if (line.size > 0) {
            head->problem = read_field(line, head);
        } else {
            head->fields.size = (size_t)(line.at - head->fields.at);
            head->has_length &= !head->codings.at;
            if (head->chunked)
                head->body = (struct body){ BODY_CHUNK_SIZE, 0, is_response };
            else if (head->has_length && head->length > 0)
                head->body = (struct body){ BODY_COUNTED, head->length };
            return rest.at - data;
        }
    }
    return -1;
}

ssize_t http_parse_request(const void *data, size_t size, struct http_head *head)
{
    ssize_t taken = parse(data, size, PROXY_REQUEST, head);

    if (taken > 0 && head->is_connect && head->body.state != BODY_DONE)
        head->problem = "CONNECT takes no body";
    return head->problem ? -1 : taken;
}

ssize_t http_parse_own_request(const void *data, size_t size, bool is_https, struct http_head *head)
{
    ssize_t taken = parse(data, size, OWN_REQUEST, head);

    head->is_https = is_https;
    if (taken > 0)
        head->problem = head->host_count != 1 ? "a request must have one Host"
                                              : destination_parse(head->host.at, head->host.size,
                                                                  is_https ? SECURE_PORT : USUAL_PORT, &head->target);
    return head->problem ? -1 : taken;
}

ssize_t http_parse_response(const void *data, size_t size, bool answers_head, struct http_head *head)
{
    ssize_t taken = parse(data, size, RESPONSE, head);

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

ssize_t http_parse_switch(const void *data, size_t size, struct http_head *head)
{
    return parse(data, size, RESPONSE, head);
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

static bool is_for_one_hop(const struct http_head *head, struct span name)
{
    for (size_t i = 0; i < head->option_count; i++)
        if (head->options[i].size == name.size && strncasecmp(head->options[i].at, name.at, name.size) == 0)
            return true;
    return is_ours(name);
}

static char *put(char *out, struct span span)
{
    return mempcpy(out, span.at, span.size);
}

static char *write_fields(const struct http_head *head, const char *ending, char *out)
{
    struct span rest = head->fields, line, name, value;
    bool kept = false;

    while (http_take_line(&rest, &line, head->is_response) > 0) {
        if (is_folded(head, line)) {
            if (kept) /* it joins the line before, over that one's CRLF */
                out = stpcpy(put(stpcpy(out - 2, " "), span_trim(line)), "\r\n");
            continue;
        }
        kept = http_split_field(line, &name, &value, head->is_response) && !is_for_one_hop(head, name);
        if (!kept)
            continue;
        const char *colon = memchr(line.at, ':', line.size);
        out = stpcpy(put(put(out, name), (struct span){ colon, line.size - (size_t)(colon - line.at) }), "\r\n");
    }
    if (head->has_length)
        out += sprintf(out, "Content-Length: %" PRIu64 "\r\n", head->length);
    if (head->is_response && head->codings.at)
        out = stpcpy(put(stpcpy(out, "Transfer-Encoding: "), head->codings), "\r\n");
    else if (head->chunked)
        out = stpcpy(out, "Transfer-Encoding: chunked\r\n");
    return stpcpy(out, ending);
}

size_t http_write_request(const struct http_head *head, bool to_proxy, char *out)
{
    return http_write_request_with(head, to_proxy, "Connection: close\r\n\r\n", out);
}

size_t http_write_request_with(const struct http_head *head, bool to_proxy, const char *ending, char *out)
{
    char host[DESTINATION_TEXT_BYTES];

    (head->target.port == (head->is_https ? SECURE_PORT : USUAL_PORT) ? destination_host_text
                                                                      : destination_text)(&head->target, host);
    char *at = stpcpy(put(out, head->method), " ");
    if (to_proxy)
        at = stpcpy(stpcpy(at, SCHEME), host);
    at = put(stpcpy(at, head->path.size > 0 && head->path.at[0] == '/' ? "" : "/"), head->path);
    at += sprintf(at, " HTTP/1.%d\r\nHost: %s\r\n", !head->is_old, host);
    return (size_t)(write_fields(head, ending, at) - out);
}

size_t http_write_response(const struct http_head *head, bool keep_alive, char *out)
{
    char *at = stpcpy(put(stpcpy(out, "HTTP/1.1 "), head->status), "\r\n");

    return (size_t)(write_fields(head, keep_alive || head->code < 200 ? "\r\n" : "Connection: close\r\n\r\n", at) -
                    out);
}
