#include "client/cli/rpc/slips.h"

#include "client/cli/base/fields.h"
#include "proto/base/text.h"
#include "proto/base/utf8.h"
#include "proto/scope/limit.h"

#include <ctype.h>
#include <inttypes.h>

#define TYPED_FILE_MAX_BYTES 32 /* a longer binary file is most likely meant */

static bool is_text(const uint8_t *data, size_t size)
{
    for (size_t at = 0, length; at < size; at += length) {
        length = utf8_character_bytes(data + at, size - at);
        if (length == 0 || (data[at] < ' ' && !isspace(data[at]) && data[at] != '\033'))
            return false;
    }
    return true;
}

static bool decodes_to_binary(struct json_object *object, const char *name, size_t max_bytes)
{
    struct bytes bytes = { 0 };
    struct error ignored;

    bool binary = get_string(object, name) && field_bytes(object, "", name, max_bytes, &bytes, &ignored) > 0 &&
                  !is_text(bytes.data, bytes.size);
    free(bytes.data);
    return binary;
}

static bool find_in_stdin(struct json_object *request, struct error *warning)
{
    if (!decodes_to_binary(get_field(request, "task"), "stdin", MESSAGE_MAX_BYTES))
        return false;
    error_invalid(warning, "task.stdin is read as base64, and does not decode to text; to give text, use stdin_text");
    return true;
}

static bool find_in_files(struct json_object *request, struct error *warning)
{
    struct json_object *files = get_field(get_field(request, "task"), "files");

    if (field_count(files) == 0)
        return false;
    json_object_object_foreach(files, name, file) {
        if (!decodes_to_binary(file, "data", TYPED_FILE_MAX_BYTES))
            continue;
        error_invalid(warning,
                      "task.files[\"%.100s\"].data is read as base64, and does not decode to text; to give text, use "
                      "\"text\" in place of \"data\"",
                      name);
        return true;
    }
    return false;
}

static bool find_in_limits(struct json_object *request, struct error *warning)
{
    struct json_object *limits = get_field(get_field(request, "scope"), "limits");

    for (int i = 0; i < LIMIT_COUNT; i++) {
        const char *text = get_string(limits, limit_specs[i].name);
        uint64_t ms = 0, as_flag = 0;
        if (!text || limit_specs[i].unit != UNIT_MS || duration_parse(text, 1, &ms, warning) < 0 ||
            duration_parse(text, 1000, &as_flag, warning) < 0 || ms == as_flag)
            continue;
        error_invalid(warning,
                      "scope.limits.%s: \"%.40s\" has no unit, so it is %" PRIu64
                      " ms, not seconds as in a flag; add s or ms",
                      limit_specs[i].name, text, ms);
        return true;
    }
    return false;
}

bool slips_next(struct slips *slips, struct json_object *request, struct error *warning)
{
    static bool (*const finders[SLIP_COUNT])(struct json_object *, struct error *) = {
        [SLIP_STDIN] = find_in_stdin,
        [SLIP_FILE] = find_in_files,
        [SLIP_DURATION] = find_in_limits,
    };

    for (int kind = 0; kind < SLIP_COUNT; kind++) {
        if (!slips->found[kind] && finders[kind](request, warning)) {
            slips->found[kind] = true;
            return true;
        }
    }
    return false;
}
