#include "proto/audit/record.h"

#include "proto/base/timestamp.h"

#include <inttypes.h>
#include <stdio.h>

#define HASH_DIGITS (SHA256_HEX_BYTES - 1)
#define TAIL_BYTES (sizeof ",\"hash\":\"\"}" - 1 + HASH_DIGITS)

struct bytes audit_record_frame(const struct audit_link *previous, const char *type, const char *fields, size_t size,
                                struct audit_link *own)
{
    char *line = must(malloc(size + AUDIT_FRAME_MAX_BYTES));
    char time[TIMESTAMP_BYTES];

    timestamp_now(time);
    own->seq = previous->seq + 1;
    char *end = line + snprintf(line, AUDIT_FRAME_MAX_BYTES - TAIL_BYTES,
                                "{\"version\":%d,\"seq\":%" PRIu64 ",\"prev\":\"%s\",\"time\":\"%s\",\"type\":\"%s\",",
                                AUDIT_VERSION, own->seq, previous->hash, time, type);
    end = mempcpy(end, fields + 1, size - 2);
    sha256_hex(line, (size_t)(end - line), own->hash);
    end += snprintf(end, TAIL_BYTES + 2, ",\"hash\":\"%s\"}\n", own->hash);
    return (struct bytes){ (uint8_t *)line, (size_t)(end - line) };
}

static bool take_text(const char **at, const char *text)
{
    if (strncmp(*at, text, strlen(text)) != 0)
        return false;
    *at += strlen(text);
    return true;
}

static bool take_number(const char **at, uint64_t *out)
{
    size_t digits = strspn(*at, "0123456789");

    *out = strtoull(*at, NULL, 10);
    *at += digits;
    return *out > 0 && digits <= 18;
}

static bool take_hash(const char **at, char out[SHA256_HEX_BYTES])
{
    (void)snprintf(out, SHA256_HEX_BYTES, "%s", *at);
    *at += strlen(out);
    return sha256_hex_is_valid(out);
}

int audit_record_check(const struct bytes *line, struct audit_link *previous, struct audit_link *own,
                       struct error *error)
{
    char head[AUDIT_FRAME_MAX_BYTES] = "", tail[TAIL_BYTES + 1] = "", actual[SHA256_HEX_BYTES];
    const char *at = head, *end = tail;
    uint64_t version;

    if (line->size <= TAIL_BYTES)
        return error_invalid(error, "this is not an audit record");
    memcpy(head, line->data, MIN(line->size, sizeof head - 1));
    memcpy(tail, line->data + line->size - TAIL_BYTES, TAIL_BYTES);
    if (!take_text(&at, "{\"version\":") || !take_number(&at, &version))
        return error_invalid(error, "this is not an audit record");
    if (version != AUDIT_VERSION)
        return error_invalid(error, "the record has format version %" PRIu64 ", and this program reads version %d",
                             version, AUDIT_VERSION);
    if (!take_text(&at, ",\"seq\":") || !take_number(&at, &own->seq) || !take_text(&at, ",\"prev\":\"") ||
        !take_hash(&at, previous->hash) || !take_text(&end, ",\"hash\":\"") || !take_hash(&end, own->hash) ||
        !take_text(&end, "\"}"))
        return error_invalid(error, "this is not an audit record");
    previous->seq = own->seq - 1;
    sha256_hex(line->data, line->size - TAIL_BYTES, actual);
    if (strcmp(actual, own->hash) != 0)
        return error_invalid(error, "record %" PRIu64 " was edited: it does not match its own hash", own->seq);
    return 0;
}
