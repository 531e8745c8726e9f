#include "proto/wire/limit_json.h"

#include "proto/wire/scope_field.h"

int limits_from_json(struct json_object *object, const char *where, bool spelled, struct limits *out,
                     struct error *error)
{
    const char *known[LIMIT_COUNT + 1] = { 0 };

    for (int i = 0; i < LIMIT_COUNT; i++) {
        known[i] = limit_specs[i].name;
        out->of[i] = LIMIT_UNSET;
    }
    if (fields_known(object, where, known, error) < 0)
        return -1;
    for (int i = 0; i < LIMIT_COUNT; i++) {
        const struct limit_spec *spec = &limit_specs[i];
        enum limit_unit unit = spelled ? spec->unit : UNIT_COUNT;
        if (field_amount(object, where, spec->name, unit, spec->min, spec->max, &out->of[i], error) < 0)
            return -1;
    }
    return 0;
}

struct json_object *limits_to_json(const struct limits *limits)
{
    struct json_object *object = must(json_object_new_object());

    for (int i = 0; i < LIMIT_COUNT; i++)
        if (limits->of[i] != LIMIT_UNSET && limits->of[i] != LIMIT_NONE)
            put_integer(object, limit_specs[i].name, (int64_t)limits->of[i]);
    return object;
}
