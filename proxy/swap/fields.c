#include "proxy/swap/fields.h"

#include "proto/base/base64.h"
#include "proxy/swap/sighting.h"

struct draft {
    size_t size; /* past the capacity once something has not fitted */
    char text[SWAPPED_HEAD_MAX_BYTES];
};

static bool has_room(struct draft *draft, size_t size)
{
    draft->size += size;
    return draft->size <= sizeof draft->text;
}

static void put(struct draft *draft, const char *text, size_t size)
{
    if (has_room(draft, size))
        memcpy(draft->text + draft->size - size, text, size);
}

/* Returns whether it put a value in. */
static bool put_swapped(struct swap *swap, struct draft *draft, struct span text, bool may_swap)
{
    bool swapped = false;
    size_t which = 0;

    for (const char *at; (at = stand_in_find(swap->bindings, text, &which));) {
        struct span value = swap->bindings->of[which].value;
        bool goes = may_swap && value.size > 0;
        size_t before = (size_t)(at - text.at);
        put(draft, text.at, before);
        put(draft, goes ? value.at : at, goes ? value.size : STAND_IN_LENGTH);
        *(goes ? &swap->sent : &swap->stray) |= 1U << which;
        swapped |= goes;
        text = (struct span){ at + STAND_IN_LENGTH, text.size - before - STAND_IN_LENGTH };
    }
    put(draft, text.at, text.size);
    return swapped;
}

/* Returns false if the field is to be treated as any other. */
static bool put_basic(struct swap *swap, struct draft *draft, struct span line, struct span value)
{
    static struct draft login;
    struct bytes decoded = { 0 };

    if (!span_is(span_take_until(&value, ' '), "basic"))
        return false;
    value = span_trim(value);
    if (base64_decode(value.at, value.size, &decoded) < 0)
        return false;
    auto_free char *text = (char *)decoded.data;
    login.size = 0;
    if (!put_swapped(swap, &login, (struct span){ text, decoded.size }, true))
        return false;
    put(draft, line.at, (size_t)(value.at - line.at));
    size_t size = BASE64_BYTES(login.size);
    if (has_room(draft, size)) {
        char *encoded = draft->text + draft->size - size;
        base64_encode(encoded, login.text, login.size);
        if (!echo_add(swap->echo, (struct span){ encoded, size }, value))
            has_room(draft, sizeof draft->text);
    }
    return true;
}

struct span swap_fields(struct swap *swap, struct span head)
{
    static struct draft draft;
    struct span line, name = { "", 0 }, value;

    draft.size = 0;
    for (bool first = true; http_take_line(&head, &line, false) > 0; first = false) {
        bool is_field = !first && http_split_field(line, &name, &value, false);
        /* An echo could not be found in a compressed answer. */
        if (is_field &&
            (span_is(name, "accept-encoding") || span_is(name, "sec-websocket-extensions") || span_is(name, "te")))
            continue;
        if (line.size == 0)
            put(&draft, "Accept-Encoding: identity\r\n", strlen("Accept-Encoding: identity\r\n"));
        else if (!is_field || !span_is(name, "authorization") || !put_basic(swap, &draft, line, value)) {
            size_t lead = is_field ? name.size : line.size;
            put_swapped(swap, &draft, (struct span){ line.at, lead }, false);
            put_swapped(swap, &draft, (struct span){ line.at + lead, line.size - lead }, !span_is(name, "host"));
        }
        put(&draft, "\r\n", 2);
    }
    return draft.size <= sizeof draft.text ? (struct span){ draft.text, draft.size } : (struct span){ 0 };
}
