#include "client/cli/batch/earlier.h"

#include "client/cli/base/lines.h"
#include "client/cli/print/terminal.h"
#include "client/cli/runs/dispatcher.h"

#include <inttypes.h>

#define ANSWER_MAX_BYTES (4 * MESSAGE_MAX_BYTES) /* a result, with room for the escapes that we add */
#define MAX_LINES 200000000
#define ANSWER_BITS 3U
#define ANSWER_OPENING "{\"line\":"

/* Nothing ran, and the cause lay with the daemon or the moment rather than with the line. */
static bool is_passing(const char *reason)
{
    static const enum reason passing[] = {
        REASON_BUSY,    REASON_SHUTTING_DOWN, REASON_AUDIT_UNAVAILABLE, REASON_CANCELLED,
        REASON_REVOKED, REASON_UNKNOWN_KEY,   REASON_WRONG_AUDIENCE,    REASON_ENFORCEMENT_UNAVAILABLE,
        REASON_EXPIRED, REASON_NOT_YET_VALID,
    };

    for (size_t i = 0; i < COUNT(passing); i++)
        if (strcmp(reason, reason_name(passing[i])) == 0)
            return true;
    return strcmp(reason, NEVER_SENT) == 0;
}

static uint32_t id_hash(struct json_object *id)
{
    char hex[SHA256_HEX_BYTES];
    size_t size = 0;

    if (!id)
        return 0;
    const char *text = json_text(id, &size);
    sha256_hex(text, size, hex);
    hex[8] = '\0';
    return MAX((uint32_t)strtoul(hex, NULL, 16) & ~ANSWER_BITS, ANSWER_BITS + 1);
}

static uint32_t mark_of(const struct earlier *earlier, uint64_t number)
{
    return number < earlier->capacity ? earlier->marks[number] : 0;
}

static void set_mark(struct earlier *earlier, uint64_t number, uint32_t mark)
{
    if (number >= earlier->capacity) {
        uint32_t *marks = must(calloc(number * 2, sizeof *marks));
        if (earlier->marks)
            memcpy(marks, earlier->marks, (earlier->last_line + 1) * sizeof *marks);
        free(earlier->marks);
        earlier->marks = marks;
        earlier->capacity = number * 2;
    }
    earlier->marks[number] = mark;
    earlier->last_line = MAX(earlier->last_line, number);
}

static bool note_answer(struct earlier *earlier, const struct line *line)
{
    auto_json struct json_object *answer = NULL;
    struct error ignored;

    if (!line->text || json_parse_object(line->text, line->size, &answer, &ignored) < 0)
        return false;
    int64_t number = get_integer(answer, "line");
    struct json_object *refusal = get_field(answer, "error");
    if (number < 1 || number > MAX_LINES || (!refusal && !get_field(answer, "result")))
        return false;
    enum answer kind = !refusal ? ANSWER_RESULT : is_passing(refusal_reason(refusal)) ? ANSWER_TRY_AGAIN : ANSWER_ERROR;
    if (kind >= (mark_of(earlier, (uint64_t)number) & ANSWER_BITS))
        set_mark(earlier, (uint64_t)number, id_hash(get_field(answer, "id")) | kind);
    return true;
}

/* The start of an answer, or the zeros that a file system leaves after a power cut. */
static bool is_torn(const struct line *line)
{
    return line->text &&
           (line->text[0] == '\0' || memcmp(line->text, ANSWER_OPENING, MIN(line->size, strlen(ANSWER_OPENING))) == 0);
}

int earlier_load(struct earlier *earlier, int fd, struct error *error)
{
    auto_lines struct lines lines = LINES_OF(fd, ANSWER_MAX_BYTES);
    struct line line;
    int found;

    while ((found = lines_wait(&lines, &line)) > 0) {
        if (note_answer(earlier, &line))
            earlier->lacks_newline = !line.is_terminated;
        else if (!is_torn(&line))
            return error_invalid(error, "%s: line %" PRIu64 " is not an answer that `sallyport batch` wrote",
                                 earlier->path, lines.number);
        else if (line.is_terminated)
            say("%s: line %" PRIu64 " is damaged, so it answers nothing", earlier->path, lines.number);
        else
            earlier->torn_at = (int64_t)line.offset;
    }
    if (found == 0 && lines.encoding != ENCODING_UTF8)
        return error_invalid(error, "%s: is UTF-16, and answers are written in UTF-8; convert it", earlier->path);
    return found < 0 ? error_invalid(error, "%s: %s", earlier->path, strerror(errno)) : 0;
}

void earlier_clear(struct earlier *earlier)
{
    free(earlier->marks);
    *earlier = EARLIER_NONE;
}

static int mismatch(const struct earlier *earlier, uint64_t number, const char *how, struct error *error)
{
    return error_invalid(error,
                         "%s answers line %" PRIu64 ", %s; resume with the input that it was made from (new lines "
                         "may follow the old), or start a new output",
                         earlier->path, number, how);
}

static int check_gap(const struct earlier *earlier, uint64_t previous, uint64_t next, struct error *error)
{
    for (uint64_t number = previous + 1; number < next; number++)
        if (mark_of(earlier, number))
            return mismatch(earlier, number, "where the input now has no request", error);
    return 0;
}

int earlier_find(const struct earlier *earlier, uint64_t previous, uint64_t number, struct json_object *id,
                 struct error *error)
{
    uint32_t mark = mark_of(earlier, number);

    if (check_gap(earlier, previous, number, error) < 0)
        return -1;
    if (!mark || (mark & ~ANSWER_BITS) == id_hash(id))
        return (int)(mark & ANSWER_BITS);
    if (mark == ANSWER_ERROR) /* it had no id that we could read, and has been mended */
        return ANSWER_TRY_AGAIN;
    return mismatch(earlier, number, "but under another id than the input now has there", error);
}

int earlier_check_end(const struct earlier *earlier, uint64_t previous, struct error *error)
{
    return check_gap(earlier, previous, earlier->last_line + 1, error);
}
