#include "proxy/parse/http_body.h"

#include "proxy/parse/http_text.h"

void body_skip(struct body *body, uint64_t size)
{
    body->plain_bytes -= size;
    if (size > 0 && body->plain_bytes == 0)
        body->state = body->state == BODY_CHUNK ? BODY_CHUNK_END : BODY_DONE;
}

static bool take_line(struct body *body, struct span line)
{
    struct span name, value;

    switch (body->state) {
    case BODY_CHUNK_SIZE:
        if (!http_take_number(&line, 16, &body->plain_bytes))
            return false;
        body->state = body->plain_bytes > 0 ? BODY_CHUNK : BODY_TRAILER;
        line = span_trim(line);
        return line.size == 0 || line.at[0] == ';';
    case BODY_CHUNK_END:
        body->state = BODY_CHUNK_SIZE;
        return line.size == 0;
    default:
        if (line.size == 0)
            body->state = BODY_DONE;
        return line.size == 0 || (http_split_field(line, &name, &value, body->is_response) && !span_is(name, "host"));
    }
}

ssize_t body_scan(struct body *body, const void *data, size_t size)
{
    size_t done = 0;

    while (done < size && body->state != BODY_DONE) {
        size_t plain = MIN(size - done, body->plain_bytes);
        if (plain > 0) {
            body_skip(body, plain);
            done += plain;
            continue;
        }
        struct span rest = { (const char *)data + done, MIN(size - done, BODY_LINE_MAX_BYTES) }, line;
        int found = http_take_line(&rest, &line, body->is_response);
        if (found == 0 && rest.size < BODY_LINE_MAX_BYTES)
            break;
        if (found <= 0 || !take_line(body, line))
            return -1;
        done = (size_t)(rest.at - (const char *)data);
    }
    return (ssize_t)done;
}

ssize_t body_scan_piece(struct body *body, const void *data, size_t size)
{
    const char *end = body->plain_bytes > 0 ? NULL : memchr(data, '\n', size);

    return body_scan(body, data, end ? (size_t)(end + 1 - (const char *)data) : MIN(size, body->plain_bytes ?: size));
}
