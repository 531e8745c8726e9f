#include "proto/scope/glob.h"

#include <fnmatch.h>
#include <stdio.h>

static bool spans_folders(const struct glob *glob, unsigned part)
{
    return strcmp(glob->parts[part], "**") == 0;
}

/* "**" may stand for nothing. */
static positions skip_spans(const struct glob *glob, positions now)
{
    for (unsigned i = 0; i < glob->count; i++)
        if ((now >> i & 1) && spans_folders(glob, i))
            now |= 2ULL << i;
    return now;
}

positions glob_advance(const struct glob *glob, positions now, const char *name)
{
    positions next = now & 1ULL << glob->count;

    for (unsigned i = 0; i < glob->count; i++) {
        if (!(now >> i & 1))
            continue;
        if (spans_folders(glob, i))
            next |= 1ULL << i;
        else if (fnmatch(glob->parts[i], name, glob->flags) == 0 || strcmp(glob->parts[i], name) == 0)
            next |= 2ULL << i;
    }
    return skip_spans(glob, next);
}

positions glob_start(struct glob *glob, const char *text, int flags)
{
    char *rest = glob->text;

    snprintf(glob->text, sizeof glob->text, "%s", text);
    glob->count = 0;
    glob->flags = flags;
    for (const char *part; (part = strsep(&rest, "/"));) {
        if (!*part || strcmp(part, ".") == 0)
            continue;
        if (glob->count == GLOB_MAX_PARTS)
            return 0;
        glob->parts[glob->count++] = part;
    }
    return skip_spans(glob, 1);
}
