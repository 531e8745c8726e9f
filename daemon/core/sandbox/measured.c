#include "daemon/core/sandbox/measured.h"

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

static void put_note(struct json_object *object, const struct note *note)
{
    if (note->kind == NOTE_TEXT)
        put_string(object, note->key, note->text);
    else if (note->kind == NOTE_FLAG)
        put_bool(object, note->key, note->number != 0);
    else
        put_integer(object, note->key, (int64_t)(note->number & INT64_MAX));
}

struct json_object *measured_to_json(const struct ready *ready, const struct ready *proxy)
{
    struct json_object *controls = must(json_object_new_object());
    struct json_object *of[CONTROL_COUNT];

    for (int control = 0; control < CONTROL_COUNT; control++)
        of[control] = put_object(controls, control_names[control]);
    for (uint32_t i = 0; i < ready->count; i++)
        put_note(of[ready->notes[i].control], &ready->notes[i]);
    if (!proxy)
        return controls;
    struct json_object *of_proxy = put_object(of[CONTROL_NETWORK], "proxy");
    for (uint32_t i = 0; i < proxy->count; i++)
        if (proxy->notes[i].control == CONTROL_NETWORK)
            put_note(of_proxy, &proxy->notes[i]);
    return controls;
}
