/* The paths of one host folder that must be mounted on, as they are found. */
#pragma once

#include "launcher/sandbox/sandbox.h"

#include <dirent.h>

#define GUARDS_MAX 800

/* Each does all that the one before it does. An anchor can be neither renamed nor removed. */
enum guard_kind { GUARD_ANCHOR, GUARD_PROTECT, GUARD_HIDE };

struct guard {
    char *path; /* below the folder, through no symlink */
    enum guard_kind kind;
};

struct search {
    struct sandbox *sandbox;
    const struct folder *folder;
    int root;
    char host_path[2 * SCOPE_PATH_BYTES];
    size_t entries_left;
    size_t count;
    struct guard guards[GUARDS_MAX];
};

/* Does nothing if a guard that is there does as much. */
int search_add(struct search *search, const char *path, enum guard_kind kind);

/* Each returns -1 after a refusal. `type` is as in a `struct dirent`, and never unknown. */
typedef int visitor(struct search *search, const char *path, int folder, const char *name, unsigned type,
                    void *context);
int search_list(struct search *search, const char *path, visitor *visit, void *context);

/* After a step at `path` has failed. It is passed over, with 0, only if the task could do no better. */
int search_cannot(struct search *search, const char *doing, const char *path);

/* With O_PATH. A symlink is opened itself. */
int search_open(const struct search *search, const char *path);
