#include "client/cli/evidence/audit_check.h"

#include "client/cli/base/fields.h"
#include "proto/audit/seal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define PROBLEMS_SHOWN 100
#define ATTEMPTS 20

struct check {
    struct seal seal;
    bool has_seal, saw_sealed;
    struct audit_link last;
    bool after_broken_line; /* so that the next record's link is not blamed too */
    uint64_t records, first_seq, torn_bytes, problem_count;
    struct json_object *problems;
    char where[SEGMENT_NAME_BYTES + 32]; /* the file and line, for messages */
};

static PRINTF_LIKE(2) void add_problem(struct check *check, const char *format, ...)
{
    char text[1024];
    va_list values;

    if (check->problem_count++ >= PROBLEMS_SHOWN)
        return;
    size_t used = (size_t)snprintf(text, sizeof text, "%s", check->where);
    va_start(values, format);
    (void)vsnprintf(text + used, sizeof text - used, format, values);
    va_end(values);
    append_string(check->problems, text);
}

static void check_link(struct check *check, const struct audit_link *previous, const struct audit_link *own)
{
    bool is_first = check->records == 0;
    uint64_t oldest = check->has_seal ? MIN(check->seal.first_seq, own->seq) : own->seq;
    uint64_t expected = is_first ? oldest : check->last.seq + 1;

    if (check->after_broken_line)
        return;
    if (own->seq != expected)
        add_problem(check, "record %" PRIu64 " stands where %" PRIu64 " belongs: records were %s", own->seq, expected,
                    own->seq > expected ? "removed or reordered" : "repeated or reordered");
    else if (!is_first && !audit_link_equal(previous, &check->last))
        add_problem(check, "record %" PRIu64 " does not name the hash of the one before it, which was replaced",
                    own->seq);
}

/* A daemon that finds damage goes on and seals what follows, so its note is all that may be left to find. */
static void check_for_damage_note(struct check *check, const struct bytes *line)
{
    static const char mark[] = "\"type\":\"damage\"";
    auto_json struct json_object *record = NULL;
    struct error error;

    if (memmem(line->data, MIN(line->size, AUDIT_FRAME_MAX_BYTES), mark, sizeof mark - 1) &&
        json_parse_object(line->data, line->size, &record, &error) == 0)
        add_problem(check, "the daemon found damage when it started at %s: %s", text_or(record, "time", "?"),
                    text_or(record, "message", "?"));
}

static void check_line(struct check *check, const struct bytes *line)
{
    struct audit_link previous, own;
    struct error error;

    if (audit_record_check(line, &previous, &own, &error) < 0) {
        add_problem(check, "%s", error.message);
        check->after_broken_line = true;
        return;
    }
    check_link(check, &previous, &own);
    check_for_damage_note(check, line);
    if (check->has_seal && own.seq == check->seal.last.seq) {
        check->saw_sealed = true;
        if (!audit_link_equal(&own, &check->seal.last))
            add_problem(check, "record %" PRIu64 " is not the one that was sealed: the chain was rewritten", own.seq);
    }
    if (check->records++ == 0)
        check->first_seq = own.seq;
    check->last = own;
    check->after_broken_line = false;
}

/* `fd` is minus the errno if the segment could not be opened. */
static void check_segment(struct check *check, uint64_t number, int fd, bool is_last)
{
    auto_segment_reader struct segment_reader reader = { fd };
    char name[SEGMENT_NAME_BYTES];
    enum segment_line kind;
    struct bytes line;

    segment_name(number, name);
    for (uint64_t count = 1;; count++) {
        (void)snprintf(check->where, sizeof check->where, "%s:%" PRIu64 ": ", name, count);
        if ((kind = segment_read_line(&reader, &line)) != LINE_WHOLE)
            break;
        check_line(check, &line);
    }
    if (kind == LINE_FAILED)
        add_problem(check, "cannot be read: %s", strerror(fd < 0 ? -fd : errno));
    else if (kind == LINE_TORN && !is_last)
        add_problem(check, "the segment ends in the middle of a record");
    else if (kind == LINE_TORN)
        check->torn_bytes = line.size;
    check->where[0] = '\0';
}

/*
 * Opens the segments all at once and newest first, so that the daemon may remove old ones meanwhile. Any that it has
 * yet to remove must lead up to the others, since `audit list` shows them too.
 */
static void check_segments(struct check *check, int folder)
{
    auto_segment_list struct segment_list list;
    size_t first = 0;

    if (segment_list_read(folder, &list) < 0)
        add_problem(check, "cannot list the segments: %s", strerror(errno));
    auto_free int *fds = must(calloc(list.count + 1, sizeof *fds));
    for (size_t i = list.count; first == 0 && i-- > 0;) {
        if ((fds[i] = segment_open(folder, list.numbers[i], O_RDONLY)) < 0)
            fds[i] = -errno;
        if (fds[i] == -ENOENT && check->has_seal && list.numbers[i] < check->seal.first_seq)
            first = i + 1;
    }
    for (size_t i = first; i < list.count; i++)
        check_segment(check, list.numbers[i], fds[i], i + 1 == list.count);
}

static struct check check_once(int folder, const char *path, const struct public_key *key)
{
    struct check check = { .problems = must(json_object_new_array()) };
    struct error error;

    check.has_seal = seal_load(path, key, &check.seal, &error) == 0;
    if (!check.has_seal)
        add_problem(&check, "the seal does not hold: %s", error.message);
    check_segments(&check, folder);
    if (check.has_seal && check.seal.last.seq > 0 && !check.saw_sealed)
        add_problem(&check, "record %" PRIu64 " was sealed, and is gone; the log ends at record %" PRIu64,
                    check.seal.last.seq, check.last.seq);
    return check;
}

static bool has_rotated_since(const struct check *check, const char *path, const struct public_key *key)
{
    struct seal now;
    struct error error;

    return check->has_seal && seal_load(path, key, &now, &error) == 0 && now.first_seq != check->seal.first_seq;
}

struct json_object *audit_check(int folder, const char *path, const struct public_key *key)
{
    struct json_object *findings = must(json_object_new_object());
    struct check check = check_once(folder, path, key);

    for (int i = 1; i < ATTEMPTS && check.problem_count > 0 && has_rotated_since(&check, path, key); i++) {
        json_object_put(check.problems);
        check = check_once(folder, path, key);
    }
    put_bool(findings, "ok", check.problem_count == 0);
    put_integer(findings, "records", (int64_t)check.records);
    put_integer(findings, "first_seq", (int64_t)check.first_seq);
    put_integer(findings, "last_seq", (int64_t)check.last.seq);
    put_string(findings, "last_hash", check.records > 0 ? check.last.hash : NULL);
    put_integer(findings, "unsealed", (int64_t)(check.last.seq - MIN(check.seal.last.seq, check.last.seq)));
    put_integer(findings, "torn_bytes", (int64_t)check.torn_bytes);
    put_integer(findings, "problem_count", (int64_t)check.problem_count);
    put_field(findings, "problems", check.problems);
    return findings;
}
