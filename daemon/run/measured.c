#include "daemon/run/measured.h"

#include <inttypes.h>
#include <stdio.h>

#define PROXY_KEY "proxy"

struct ready *measured_copy(const struct ready *ready)
{
    return memcpy(must(malloc(ready_size(ready))), ready, ready_size(ready));
}

/* Of two notes with one name, the later counts. */
static const struct note *find(const struct ready *ready, enum control_id control, const char *key)
{
    for (uint32_t i = ready->count; i-- > 0;)
        if (ready->notes[i].control == control && strcmp(ready->notes[i].key, key) == 0)
            return &ready->notes[i];
    return NULL;
}

uint64_t measured_number(const struct ready *ready, enum control_id control, const char *key)
{
    const struct note *note = find(ready, control, key);
    return note && note->kind == NOTE_NUMBER ? note->number : 0;
}

static void write_value(struct printbuf *out, const struct note *note)
{
    char number[24];

    if (note->kind == NOTE_TEXT) {
        json_write_string(out, note->text, strlen(note->text));
    } else if (note->kind == NOTE_FLAG) {
        json_write_raw(out, note->number ? "true" : "false");
    } else {
        (void)snprintf(number, sizeof number, "%" PRIu64, note->number & INT64_MAX);
        json_write_raw(out, number);
    }
}

static void write_key(struct printbuf *out, const char *key)
{
    if (out->buf[out->bpos - 1] != '{')
        json_write_raw(out, ",");
    json_write_string(out, key, strlen(key));
    json_write_raw(out, ":");
}

/* Leaves the object open. */
static void write_notes(struct printbuf *out, const struct ready *ready, enum control_id control, const char *but)
{
    json_write_raw(out, "{");
    for (const struct note *note = ready->notes; note < ready->notes + ready->count; note++) {
        if (note->control != control || find(ready, control, note->key) != note || (but && strcmp(note->key, but) == 0))
            continue;
        write_key(out, note->key);
        write_value(out, note);
    }
}

struct json_object *measured_to_json(const struct ready *ready, const struct ready *proxy)
{
    struct printbuf *out = must(printbuf_new());
    struct json_object *controls = must(json_object_new_boolean(false));

    json_write_raw(out, "{");
    for (int control = 0; control < CONTROL_COUNT; control++) {
        bool with_proxy = proxy && control == CONTROL_NETWORK;
        write_key(out, control_names[control]);
        write_notes(out, ready, control, with_proxy ? PROXY_KEY : NULL);
        if (with_proxy) {
            write_key(out, PROXY_KEY);
            write_notes(out, proxy, control, NULL);
            json_write_raw(out, "}");
        }
        json_write_raw(out, "}");
    }
    json_write_raw(out, "}");
    json_object_set_serializer(controls, json_object_userdata_to_json_string, must(strdup(out->buf)),
                               json_object_free_userdata);
    printbuf_free(out);
    return controls;
}
