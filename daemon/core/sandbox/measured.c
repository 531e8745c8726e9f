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

static struct json_object *notes_to_json(const struct ready *ready, enum control_id control)
{
    struct json_object *object = must(json_object_new_object());

    for (const struct note *note = ready->notes; note < ready->notes + ready->count; note++)
        if (note->control == control)
            put_note(object, note);
    return object;
}

/* Most controls measure the same from one run to the next, so their objects are shared, and their text written once. */
static struct json_object *shared_json(const struct ready *ready, enum control_id control)
{
    static struct {
        struct json_object *object;
        struct ready *from;
    } latest[CONTROL_COUNT];
    static struct ready own;

    own.count = 0;
    for (const struct note *note = ready->notes; note < ready->notes + ready->count; note++)
        if (note->control == control)
            own.notes[own.count++] = *note;
    if (!latest[control].from || latest[control].from->count != own.count ||
        memcmp(latest[control].from, &own, ready_size(&own)) != 0) {
        struct json_object *object = notes_to_json(&own, control);

        json_object_set_serializer(object, json_object_userdata_to_json_string, must(strdup(json_text(object, NULL))),
                                   json_object_free_userdata);
        json_object_put(latest[control].object);
        free(latest[control].from);
        latest[control].object = object;
        latest[control].from = ready_copy(&own);
    }
    return json_object_get(latest[control].object);
}

struct json_object *measured_to_json(const struct ready *ready, const struct ready *proxy, const char *image)
{
    struct json_object *controls = must(json_object_new_object());

    for (int control = 0; control < CONTROL_COUNT; control++) {
        bool has_proxy = proxy && control == CONTROL_NETWORK, has_image = image && control == CONTROL_ROOT;
        struct json_object *object = (has_proxy || has_image ? notes_to_json : shared_json)(ready, control);

        if (has_proxy)
            put_field(object, "proxy", notes_to_json(proxy, CONTROL_NETWORK));
        if (has_image)
            put_string(object, "image", image);
        put_field(controls, control_names[control], object);
    }
    return controls;
}
