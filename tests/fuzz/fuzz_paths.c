/* Text that holds paths: mountinfo and the other files of /proc, and collect patterns. */
#include "tests/fuzz/fuzz.h"

#include "proto/kernel/kernel_file.h"
#include "proto/kernel/mountinfo.h"

// NOLINTNEXTLINE(bugprone-suspicious-include): the matcher is private, and its one caller walks a real /work
#include "launcher/supervisor/files/patterns.c"

#include <stdio.h>

#define REFERENCE_MAX_PARTS 6 /* the reference takes exponential time */

static void check_any_mount_table(const uint8_t *data, size_t size)
{
    auto_free char *text = text_copy(data, size);
    struct mount_line line;
    uint64_t number = 0;

    const char *field = kernel_text_field(text, "CapEff:");
    REQUIRE(!field || (field > text && field <= text + size));
    if (status_shows_no_capability(text))
        REQUIRE(kernel_text_number(text, "CapEff:", 16, &number) == 0 && number == 0);
    for (char *rest = text, *start = text; mountinfo_next(&rest, &line) == 0; start = rest) {
        const char *fields[] = { line.root, line.target, line.options, line.type, line.super_options };
        for (size_t i = 0; i < COUNT(fields); i++)
            REQUIRE(fields[i] >= start && fields[i] + strlen(fields[i]) < rest);
        REQUIRE(!list_has(line.options, "ro") || strstr(line.options, "ro"));
    }
}

/* No folder's name, escaped as the kernel does it, can pass for another field or another line. */
static void check_mount_named(const char *name)
{
    auto_free char *escaped = must(calloc(strlen(name) * 4 + 1, 1));
    auto_free char *text = NULL;
    struct mount_line line;

    for (size_t i = 0, used = 0; name[i]; i++)
        if (strchr(" \t\n\\", name[i]))
            used += (size_t)snprintf(escaped + used, 5, "\\%03o", name[i]);
        else
            escaped[used++] = name[i];
    REQUIRE(asprintf(&text, "7 3 0:9 %s %s ro,nosuid - tmpfs %s rw\n", escaped, escaped, escaped) > 0);
    char *rest = text;
    REQUIRE(mountinfo_next(&rest, &line) == 0 && !*rest);
    REQUIRE(strcmp(line.root, name) == 0 && strcmp(line.target, name) == 0 && strcmp(line.type, "tmpfs") == 0);
    REQUIRE(line.id == 7 && line.parent == 3 && !line.propagates);
    REQUIRE(list_has(line.options, "ro") && !list_has(line.options, "rw"));
}

// NOLINTNEXTLINE(misc-no-recursion): each call uses up a part or a name
static bool reference_matches(const char *const *parts, size_t part_count, char *const *names, size_t name_count)
{
    if (part_count == 0)
        return true;
    if (strcmp(*parts, "**") == 0)
        return reference_matches(parts + 1, part_count - 1, names, name_count) ||
               (name_count > 0 && reference_matches(parts, part_count, names + 1, name_count - 1));
    return name_count > 0 && (strcmp(*parts, *names) == 0 || fnmatch(*parts, *names, FNM_PERIOD) == 0) &&
           reference_matches(parts + 1, part_count - 1, names + 1, name_count - 1);
}

/* The first line is a pattern and the rest a path. The matcher agrees with plain backtracking at every depth. */
static void check_pattern(char *text)
{
    char written[TASK_PATTERN_BYTES] = "";
    struct pattern pattern = { 0 };
    char *names[REFERENCE_MAX_PARTS];

    (void)snprintf(written, sizeof written, "%s", strsep(&text, "\n"));
    split(&pattern, written);
    positions now = pattern.before[0];
    for (size_t depth = 0; text && depth < COUNT(names); depth++) {
        names[depth] = strsep(&text, "/");
        now = advance(&pattern, now, names[depth]);
        if (pattern.count <= REFERENCE_MAX_PARTS)
            REQUIRE((now >> pattern.count & 1) == reference_matches(pattern.parts, pattern.count, names, depth + 1));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = text_copy(data, size);

    check_any_mount_table(data, size);
    check_mount_named(text);
    check_pattern(text);
    return 0;
}
