#include "proxy/swap/echo.h"

#include "proto/base/base64.h"

#define ENCODED_MIN_BYTES 12 /* the base64 of a shorter value turns up by chance */

static struct bytes copy_of(struct span text)
{
    return (struct bytes){ memcpy(must(malloc(text.size + 1)), text.at, text.size), text.size };
}

bool echo_add(struct echo *echo, struct span text, struct span replacement)
{
    if (echo->count == COUNT(echo->needles))
        return false;
    echo->needles[echo->count++] = (struct needle){ copy_of(text), copy_of(replacement) };
    echo->longest = MAX(echo->longest, text.size);
    return true;
}

/* Only the groups that lie wholly within the value are the same whatever stands beside it. */
static void add_value(struct echo *echo, struct span value, struct span stand_in)
{
    static char encoded[BASE64_BYTES(SECRET_MAX_BYTES)];

    echo_add(echo, value, stand_in);
    for (size_t skipped = 0; value.size >= ENCODED_MIN_BYTES && skipped < 3; skipped++) {
        size_t size = (value.size - skipped) / 3 * 3;
        base64_encode(encoded, value.at + skipped, size);
        echo_add(echo, (struct span){ encoded, BASE64_BYTES(size) }, stand_in);
    }
}

void echo_add_values(struct echo *echo, const struct bindings *bindings)
{
    for (const struct binding *binding = bindings->of; binding < bindings->of + bindings->count; binding++)
        for (size_t i = 0; i < COUNT(binding->echoes); i++)
            if (binding->echoes[i].size > 0)
                add_value(echo, binding->echoes[i], (struct span){ binding->stand_in, STAND_IN_LENGTH });
}

void echo_clear(struct echo *echo)
{
    for (size_t i = 0; i < echo->count; i++) {
        free(echo->needles[i].text.data);
        free(echo->needles[i].replacement.data);
    }
    free(echo->held.data);
    echo->count = echo->longest = 0;
    echo->held = (struct bytes){ 0 };
}

static bool begins_a_needle(const struct echo *echo, const char *at, size_t size)
{
    for (const struct needle *needle = echo->needles; needle < echo->needles + echo->count; needle++)
        if (size < needle->text.size && memcmp(at, needle->text.data, size) == 0)
            return true;
    return false;
}

/*
 * How many bytes at the end may belong to a value that has not all come. While more is coming, the answer must not
 * depend on the value, or a task could guess it letter by letter from the sizes of what it gets. No value has a control
 * character, so a line is never held.
 */
static size_t count_undecided(const struct echo *echo, struct span text, enum pace pace)
{
    const char *end = text.at + text.size;
    size_t size = 0;

    while (pace != PACE_ENDED && size < text.size && size + 1 < echo->longest &&
           (unsigned char)*(end - size - 1) >= ' ')
        size++;
    while (pace == PACE_PAUSED && size > 0 && !begins_a_needle(echo, end - size, size))
        size--;
    return size;
}

struct scratch {
    char *data;
    size_t size, capacity;
};

static void append(struct scratch *scratch, const void *data, size_t size)
{
    if (scratch->size + size >= scratch->capacity) {
        scratch->capacity = 2 * (scratch->size + size) + 1;
        scratch->data = must(realloc(scratch->data, scratch->capacity));
    }
    if (size > 0)
        memcpy(scratch->data + scratch->size, data, size);
    scratch->size += size;
}

/* Replaces the needles that begin before *decided, which is moved to the end of what was taken. */
static struct span replace(const struct echo *echo, struct span text, size_t *decided)
{
    static struct scratch out;
    const char *next[ECHO_MAX_NEEDLES] = { 0 }, *at = text.at, *end = text.at + text.size;

    for (out.size = 0;;) {
        const struct needle *first = NULL;
        const char *found = text.at + *decided;
        for (size_t i = 0; i < echo->count; i++) {
            const struct needle *needle = &echo->needles[i];
            if (!next[i] || next[i] < at)
                next[i] = memmem(at, (size_t)(end - at), needle->text.data, needle->text.size) ?: end;
            if (next[i] < found || (first && next[i] == found && needle->text.size > first->text.size)) {
                first = needle;
                found = next[i];
            }
        }
        if (!first && at == text.at)
            return (struct span){ text.at, *decided };
        if (!first) {
            append(&out, at, (size_t)MAX(found - at, 0));
            *decided = (size_t)(MAX(found, at) - text.at);
            return (struct span){ out.data, out.size };
        }
        append(&out, at, (size_t)(found - at));
        append(&out, first->replacement.data, first->replacement.size);
        at = found + first->text.size;
    }
}

struct span echo_filter_whole(const struct echo *echo, struct span text)
{
    return replace(echo, text, &(size_t){ text.size });
}

struct span echo_filter(struct echo *echo, struct span more, enum pace pace)
{
    static struct scratch joined;

    joined.size = 0;
    append(&joined, echo->held.data, echo->held.size);
    append(&joined, more.at, more.size);
    const struct span text = { joined.data, joined.size };
    size_t decided = text.size - count_undecided(echo, text, pace);
    struct span out = replace(echo, text, &decided);
    free(echo->held.data);
    echo->held = copy_of((struct span){ text.at + decided, text.size - decided });
    return out;
}
