/* The folders of the new root that are the same in every sandbox: /dev, /etc and /sys. */
#pragma once

#include "launcher/sandbox.h"

#define FITTINGS_MAX_SOURCES 32

extern const char *const fitting_folders[FITTING_COUNT];

/* Which of the host's files they would be made of. It has no padding, so memcmp compares it. */
struct fitting_sources {
    struct timespec etc_changed;
    struct inode_id inodes[FITTINGS_MAX_SOURCES];
};

/* Fills those folders, beneath the working folder. */
int fittings_build(struct sandbox *sandbox);
void fittings_survey(struct fitting_sources *out);

int write_made_up(struct sandbox *sandbox, const char *path, const char *text);
