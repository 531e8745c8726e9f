#include "proxy/swap/sighting.h"

#define KEPT_BYTES (STAND_IN_LENGTH - 1)

const char *stand_in_find(const struct bindings *bindings, struct span text, size_t *which)
{
    const char *end = text.at + text.size;

    for (const char *at = text.at; end - at >= STAND_IN_LENGTH; at++) {
        at = memmem(at, (size_t)(end - at), STAND_IN_PREFIX, strlen(STAND_IN_PREFIX));
        if (!at || end - at < STAND_IN_LENGTH)
            break;
        for (*which = 0; *which < bindings->count; ++*which)
            if (memcmp(at, bindings->of[*which].stand_in, STAND_IN_LENGTH) == 0)
                return at;
    }
    return NULL;
}

static secret_set find_all(const struct bindings *bindings, struct span text)
{
    secret_set seen = 0;
    size_t which = 0;

    for (const char *at; (at = stand_in_find(bindings, text, &which));) {
        seen |= 1U << which;
        text = (struct span){ at + 1, text.size - (size_t)(at + 1 - text.at) };
    }
    return seen;
}

void sighting_add(struct sighting *sighting, const struct bindings *bindings, struct span text)
{
    size_t joined = sighting->tail_size + MIN(text.size, KEPT_BYTES);

    memcpy(sighting->tail + sighting->tail_size, text.at, joined - sighting->tail_size);
    sighting->seen |= find_all(bindings, (struct span){ sighting->tail, joined }) | find_all(bindings, text);
    const char *end = text.size > KEPT_BYTES ? text.at + text.size : sighting->tail + joined;
    sighting->tail_size = MIN(joined, KEPT_BYTES);
    memmove(sighting->tail, end - sighting->tail_size, sighting->tail_size);
}

ssize_t sighting_add_body(struct sighting *sighting, const struct bindings *bindings, struct body *body,
                          struct span text)
{
    size_t done = 0;

    for (;;) {
        bool is_content = body->plain_bytes > 0 || body->state == BODY_TRAILER;
        ssize_t size = body_scan_piece(body, text.at + done, text.size - done);
        if (size <= 0)
            return size < 0 ? -1 : (ssize_t)done;
        if (is_content)
            sighting_add(sighting, bindings, (struct span){ text.at + done, (size_t)size });
        done += (size_t)size;
    }
}
