#include "proto/kernel/mountinfo.h"

#include <sys/sysmacros.h>

/* The kernel writes blanks and backslashes in paths as \ooo. */
static const char *unescape(char *path)
{
    char *out = path;
    for (const char *in = path; *in; out++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 4;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
    return path;
}

int mountinfo_next(char **text, struct mount_line *line)
{
    char *fields[6];
    char *rest = *text;
    char *end = strchr(rest, '\n');

    if (!end)
        return -1;
    *end = '\0';
    *text = end + 1;
    for (size_t i = 0; i < COUNT(fields); i++)
        if (!(fields[i] = strsep(&rest, " ")))
            return -1;
    unsigned major = (unsigned)strtoul(fields[2], &end, 10);
    *line = (struct mount_line){
        .id = (uint32_t)strtoul(fields[0], NULL, 10),
        .parent = (uint32_t)strtoul(fields[1], NULL, 10),
        .device = makedev(major, *end ? (unsigned)strtoul(end + 1, NULL, 10) : 0),
        .root = unescape(fields[3]),
        .target = unescape(fields[4]),
        .options = fields[5],
    };
    for (const char *tag; (tag = strsep(&rest, " ")) && strcmp(tag, "-") != 0;)
        line->propagates |= strcmp(tag, "unbindable") != 0;
    line->type = strsep(&rest, " ");
    strsep(&rest, " ");
    line->super_options = rest;
    return rest ? 0 : -1;
}

bool list_has(const char *list, const char *word)
{
    size_t length = strlen(word);
    while (*list) {
        size_t item = strcspn(list, ", \n");
        if (item == length && memcmp(list, word, length) == 0)
            return true;
        list += item + (list[item] != '\0');
    }
    return false;
}
