#include "proxy/swap/talk.h"

#include "proxy/swap/fields.h"

#include <stdio.h>

#define TEXT_BYTES 1024

static char rewritten[HTTP_REWRITTEN_MAX_BYTES];

static void tell_client(const struct talk *talk, struct span text)
{
    if (text.size > 0)
        talk->calls->to_client(talk->context, text.at, text.size);
}

static void say(const struct talk *talk, const char *words)
{
    tell_client(talk, (struct span){ words, strlen(words) });
}

static size_t refuse(struct talk *talk, const char *status, const char *why)
{
    char host[DESTINATION_TEXT_BYTES], text[TEXT_BYTES], reply[2 * TEXT_BYTES];

    snprintf(text, sizeof text, "sallyport: %s gets a secret, and %s\n", destination_text(&talk->host, host), why);
    snprintf(reply, sizeof reply,
             "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s", status,
             strlen(text), text);
    say(talk, reply);
    talk->state = TALK_OVER;
    return 0;
}

static void count_strays(struct talk *talk, secret_set seen)
{
    talk->calls->count(talk->context, seen & ~talk->strays, false);
    talk->strays |= seen;
}

static const char *request_ending(const struct talk *talk)
{
    if (talk->asks_websocket)
        return "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    return talk->keeps_alive && !talk->by_url ? "\r\n" : "Connection: close\r\n\r\n";
}

static size_t pass_request_head(struct talk *talk, struct http_head *head, size_t size)
{
    struct swap swap = { .bindings = talk->calls->bindings(talk->context), .echo = &talk->echo };

    talk->request = head->body;
    talk->is_head = head->is_head;
    talk->is_old = head->is_old;
    talk->keeps_alive = !head->closes;
    talk->asks_websocket = head->asks_websocket && head->body.state == BODY_DONE;
    talk->strays = 0;
    talk->sighting = (struct sighting){ 0 };
    echo_clear(&talk->echo);
    echo_add_values(&talk->echo, swap.bindings);
    head->target = talk->host;
    struct span text = swap_fields(
        &swap, (struct span){ rewritten, http_write_request_with(head, false, request_ending(talk), rewritten) });
    if (!text.at)
        return refuse(talk, "431 Request Header Fields Too Large", "with it the header would be over 128 KiB");
    count_strays(talk, swap.stray);
    talk->calls->count(talk->context, swap.sent, true);
    talk->calls->to_server(talk->context, text.at, text.size);
    talk->state = TALK_ASKED;
    return size;
}

/* Some clients leave the port out of Host, whatever it is. What the server gets is written by us. */
static bool names_host(const struct talk *talk, const struct http_head *head)
{
    struct destination named;

    return talk->by_url || (!destination_parse(head->host.at, head->host.size, talk->host.port, &named) &&
                            destination_equals(&named, &talk->host));
}

static size_t take_request(struct talk *talk, struct span data, bool has_ended)
{
    struct http_head head;
    ssize_t size = talk->by_url ? http_parse_request(data.at, data.size, &head)
                                : http_parse_own_request(data.at, data.size, talk->is_tls, &head);

    if (size == 0) {
        talk->state = has_ended ? TALK_OVER : TALK_IDLE;
        return 0;
    }
    if (size < 0) {
        talk->calls->misdirected(talk->context, NULL);
        return refuse(talk, head.too_large ? "431 Request Header Fields Too Large" : "400 Bad Request", head.problem);
    }
    if (!names_host(talk, &head)) {
        talk->calls->misdirected(talk->context, &head.target);
        return refuse(talk, "421 Misdirected Request", "the request's Host is another");
    }
    return talk->trouble ? refuse(talk, "502 Bad Gateway", talk->trouble)
                         : pass_request_head(talk, &head, (size_t)size);
}

size_t talk_from_client(struct talk *talk, struct span data, bool has_ended)
{
    if (talk->state == TALK_IDLE)
        return take_request(talk, data, has_ended);
    if (talk->state > TALK_FRAMES || (talk->state != TALK_FRAMES && talk->request.state == BODY_DONE))
        return 0;
    ssize_t size = talk->state == TALK_FRAMES
                       ? (ssize_t)data.size
                       : sighting_add_body(&talk->sighting, talk->calls->bindings(talk->context), &talk->request, data);
    if (size <= 0 && (size < 0 || has_ended))
        talk->state = talk->state == TALK_FRAMES ? TALK_OVER : TALK_CUT;
    if (size <= 0)
        return 0;
    count_strays(talk, talk->sighting.seen);
    talk->calls->to_server(talk->context, data.at, (size_t)size);
    return (size_t)size;
}

static void finish_response(struct talk *talk)
{
    talk->is_reused = true;
    talk->state = !talk->keeps_alive ? TALK_OVER : talk->by_url ? TALK_NEXT : TALK_IDLE;
}

static void pass_head(const struct talk *talk, const struct http_head *head)
{
    tell_client(talk,
                echo_filter_whole(&talk->echo,
                                  (struct span){ rewritten, http_write_response(head, talk->keeps_alive, rewritten) }));
}

/* Taking a secret out changes a body's length. A small one is awaited whole, and any other goes in chunks. */
static size_t pass_final_head(struct talk *talk, struct http_head *head, size_t size, struct span data, enum pace pace)
{
    bool is_small = head->body.state == BODY_COUNTED && head->length <= ECHO_SLICE_BYTES;
    bool is_whole = is_small && data.size - size >= head->length;
    const struct span body = { data.at + size, is_whole ? head->length : 0 };

    if (is_small && !is_whole && pace == PACE_GOING)
        return 0;
    talk->response = is_whole ? (struct body){ .state = BODY_DONE } : head->body;
    talk->keeps_alive &=
        talk->request.state == BODY_DONE && head->body.state != BODY_UNTIL_CLOSE && (talk->by_url || !head->closes);
    if (is_whole) {
        head->length = echo_filter_whole(&talk->echo, body).size;
    } else if (head->body.state == BODY_COUNTED) {
        head->has_length = false;
        head->chunked = !talk->is_old;
    }
    talk->writes_chunks = head->chunked;
    talk->has_last_chunk = false;
    pass_head(talk, head);
    tell_client(talk, echo_filter_whole(&talk->echo, body));
    talk->state = TALK_ANSWERING;
    if (talk->response.state == BODY_DONE)
        finish_response(talk);
    return size + body.size;
}

static size_t take_response(struct talk *talk, struct span data, enum pace pace)
{
    struct http_head head;
    ssize_t size = http_parse_response(data.at, data.size, talk->is_head, &head);

    if (size < 0 && head.code == 101 && talk->asks_websocket &&
        (size = http_parse_switch(data.at, data.size, &head)) > 0) {
        tell_client(talk, echo_filter_whole(&talk->echo, (struct span){ data.at, (size_t)size }));
        talk->state = TALK_FRAMES;
        return (size_t)size;
    }
    if (size == 0 && pace != PACE_ENDED)
        return 0;
    /* A client sends its request again if a kept connection closes on it. */
    if (data.size == 0 && talk->is_reused) {
        talk->state = TALK_OVER;
        return 0;
    }
    if (size <= 0)
        return refuse(talk, "502 Bad Gateway", size < 0 ? "its response is malformed" : "it hung up");
    if (head.code >= 200)
        return pass_final_head(talk, &head, (size_t)size, data, pace);
    pass_head(talk, &head);
    return (size_t)size;
}

static void pass_content(struct talk *talk, struct span more, enum pace pace)
{
    struct span text = echo_filter(&talk->echo, more, pace);
    char size[24];

    snprintf(size, sizeof size, "%zx\r\n", text.size);
    say(talk, talk->writes_chunks && text.size > 0 ? size : "");
    tell_client(talk, text);
    say(talk, talk->writes_chunks && text.size > 0 ? "\r\n" : "");
}

static void end_content(struct talk *talk)
{
    if (talk->has_last_chunk)
        return;
    pass_content(talk, (struct span){ 0 }, PACE_ENDED);
    say(talk, talk->writes_chunks ? "0\r\n" : "");
    talk->has_last_chunk = true;
}

static size_t take_body(struct talk *talk, struct span data, enum pace pace)
{
    const struct body before = talk->response;
    ssize_t size = body_scan_piece(&talk->response, data.at, MIN(data.size, ECHO_SLICE_BYTES));
    const struct span piece = { data.at, (size_t)MAX(size, 0) };

    if (size == 0 && pace == PACE_ENDED && before.state == BODY_UNTIL_CLOSE) {
        end_content(talk);
        talk->state = TALK_OVER;
    } else if (size <= 0 && (size < 0 || pace != PACE_GOING)) {
        pass_content(talk, piece, PACE_PAUSED);
        talk->state = size < 0 || pace == PACE_ENDED ? TALK_CUT : talk->state;
    } else if (size > 0 && before.plain_bytes > 0) {
        pass_content(talk, piece, PACE_GOING);
    } else if (size > 0 && before.state == BODY_TRAILER && talk->response.state != BODY_DONE) {
        end_content(talk);
        tell_client(talk, echo_filter_whole(&talk->echo, piece));
    }
    if (size > 0 && talk->response.state == BODY_DONE) {
        end_content(talk);
        say(talk, talk->writes_chunks ? "\r\n" : "");
        finish_response(talk);
    }
    return piece.size;
}

static size_t take_frame(struct talk *talk, struct span data, enum pace pace)
{
    struct frame frame;
    ssize_t size = frames_take(&talk->frames, &talk->echo, data, &frame);

    if (size < 0 || (size == 0 && pace == PACE_ENDED))
        talk->state = size < 0 ? TALK_CUT : TALK_OVER;
    if (size <= 0)
        return 0;
    tell_client(talk, (struct span){ (const char *)frame.header, frame.header_size });
    tell_client(talk, frame.payload);
    return (size_t)size;
}

size_t talk_from_server(struct talk *talk, struct span data, enum pace pace)
{
    switch (talk->state) {
    case TALK_IDLE:
        /* Nothing was asked. A new connection waits for its request, so that the client is told why it fails. */
        if (talk->is_reused && (data.size > 0 || pace == PACE_ENDED))
            talk->state = TALK_OVER;
        return 0;
    case TALK_ASKED:
        return take_response(talk, data, pace);
    case TALK_ANSWERING:
        return take_body(talk, data, pace);
    case TALK_FRAMES:
        return take_frame(talk, data, pace);
    default:
        return 0;
    }
}

void talk_clear(struct talk *talk)
{
    echo_clear(&talk->echo);
}
