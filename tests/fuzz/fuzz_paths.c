/* Text that holds paths: mountinfo and the other files of /proc, and the patterns of collect, hide and protect. */
#include "tests/fuzz/fuzz.h"

#include "proto/kernel/kernel_file.h"
#include "proto/kernel/mountinfo.h"
#include "proto/scope/glob.h"

#include <fnmatch.h>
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
static bool reference_matches(const struct glob *glob, size_t done, char *const *names, size_t name_count)
{
    if (done == glob->count)
        return true;
    const char *part = glob->parts[done];
    if (strcmp(part, "**") == 0)
        return reference_matches(glob, done + 1, names, name_count) ||
               (name_count > 0 && reference_matches(glob, done, names + 1, name_count - 1));
    return name_count > 0 && (strcmp(part, *names) == 0 || fnmatch(part, *names, glob->flags) == 0) &&
           reference_matches(glob, done + 1, names + 1, name_count - 1);
}

/* The first line is a pattern and the rest a path. The matcher agrees with plain backtracking at every depth. */
static void check_pattern(const uint8_t *data, size_t size, int flags)
{
    auto_free char *copy = text_copy(data, size);
    char *text = copy, *names[REFERENCE_MAX_PARTS];
    struct glob glob;
    positions now = glob_start(&glob, strsep(&text, "\n"), flags);

    REQUIRE(glob.count <= GLOB_MAX_PARTS && (now != 0 || glob.count == GLOB_MAX_PARTS));
    for (size_t depth = 0; text && depth < COUNT(names); depth++) {
        const positions before = now;
        names[depth] = strsep(&text, "/");
        now = glob_advance(&glob, before, names[depth]);
        REQUIRE(now >> glob.count <= 1 && (before != 0 || now == 0));
        REQUIRE(glob_has_matched(&glob, now) || !glob_has_matched(&glob, before));
        if (glob.count <= REFERENCE_MAX_PARTS)
            REQUIRE(glob_has_matched(&glob, now) == reference_matches(&glob, 0, names, depth + 1));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = text_copy(data, size);

    check_any_mount_table(data, size);
    check_mount_named(text);
    check_pattern(data, size, FNM_PERIOD); /* collect */
    check_pattern(data, size, 0);          /* hide and protect */
    return 0;
}
