#include "proto/wire/path_rules.h"

#include "proto/wire/scope_field.h"

#include <stdio.h>

#define USUAL_HIDDEN "**/.env*"

/* What the host runs, or obeys, when its user next opens the project. */
static const char *const usual_protected[] = {
    ".git/hooks",
    ".git/config",
    ".git/modules/*/hooks",
    ".git/modules/*/config",
    ".vscode",
    ".idea",
    ".zed",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".mcp.json",
};

_Static_assert(2 * (PATH_RULES_MAX_NAMED + COUNT(usual_protected) + 1) <= PATH_RULES_MAX, "a spec holds both lists");

static void add(struct bytes *rules, unsigned flags, const char *pattern)
{
    size_t size = strlen(pattern) + 2;

    rules->data = must(realloc(rules->data, rules->size + size));
    (void)snprintf((char *)rules->data + rules->size, size, "%c%s", PATH_RULE_LETTER | (int)flags, pattern);
    rules->size += size;
}

static int add_named(struct json_object *value, unsigned flags, const char *const *tops, struct bytes *out,
                     struct error *error)
{
    const char *written = "", *below = NULL;

    if (value_string(value, SCOPE_PATH_BYTES - 1, &written, error) < 0)
        return -1;
    for (; *tops && !below; tops++)
        below = path_below(written, *tops);
    auto_free char *pattern = must(strdup(below ? below + strspn(below, "/") : written));
    if (*pattern == '/')
        return error_invalid(error, "\"%.200s\" is not in the workspace; give a path relative to it", written);
    if (path_tidy_relative(pattern, error) < 0)
        return -1;
    if (!*pattern)
        return error_invalid(error, "must name something in the workspace; mode \"ro\" protects all of it");
    if (strlen(pattern) >= TASK_PATTERN_BYTES)
        return error_invalid(error, "is too long: the most is %d bytes", TASK_PATTERN_BYTES - 1);
    add(out, flags, pattern);
    return 0;
}

int path_rules_from_json(struct json_object *object, const char *where, unsigned origin, const char *const *tops,
                         struct bytes *out, struct error *error)
{
    static const char *const fields[] = { "protect", [PATH_HIDE] = "hide" };
    size_t count = 0;
    bool usual = false;

    for (unsigned kind = COUNT(fields); kind-- > 0;) {
        struct json_object *list = NULL;
        if (field_array(object, where, fields[kind], PATH_RULES_MAX_NAMED, &list, error) < 0)
            return -1;
        for (size_t i = 0; i < get_length(list); i++, count++)
            if (add_named(json_object_array_get_idx(list, i), origin | kind, tops, out, error) < 0)
                return item_error(error, where, fields[kind], i);
    }
    if (field_bool(object, where, "guard", &usual, error) < 0)
        return -1;
    if (usual)
        add(out, origin | PATH_USUAL | PATH_HIDE, USUAL_HIDDEN);
    for (size_t i = 0; usual && i < COUNT(usual_protected); i++)
        add(out, origin | PATH_USUAL, usual_protected[i]);
    if (count <= PATH_RULES_MAX_NAMED && out->size <= PATH_RULES_MAX_BYTES / 2)
        return 0;
    error_set(error, REASON_TOO_LARGE, "with protect it has %zu patterns, of %zu bytes; the most is %d, of %llu bytes",
              count, out->size, PATH_RULES_MAX_NAMED, PATH_RULES_MAX_BYTES / 2);
    return field_error(error, where, "hide");
}

void path_rules_into_json(const struct bytes *rules, struct json_object *object)
{
    FOR_EACH_PATH_RULE(rule, rules->data, rules->size) {
        const char *field = path_rule_flags(rule) & PATH_HIDE ? "hide" : "protect";
        if (path_rule_flags(rule) & PATH_USUAL)
            put_bool(object, "guard", true);
        else
            append_string(get_field(object, field) ?: put_array(object, field), path_rule_pattern(rule));
    }
}
