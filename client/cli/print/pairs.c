#include "client/cli/print/pairs.h"

#include "client/cli/base/fields.h"
#include "client/cli/print/terminal.h"

const char *value_text(struct json_object *value)
{
    if (!value)
        return "none";
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : json_text(value, NULL);
}

void print_pairs(const char *lead, const char *title, struct json_object *object)
{
    auto_free char *text = NULL;
    size_t size = 0;
    FILE *out = must(open_memstream(&text, &size));

    if (field_count(object) > 0) {
        json_object_object_foreach(object, name, value)
            (void)fprintf(out, " %s=%s", name, value_text(value));
    }
    (void)fclose(out);
    print_line("%s%-13s%s", lead, title, text);
}
