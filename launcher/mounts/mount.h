/* Makes a mount in the new root, and records it in the sandbox's layout. */
#pragma once

#include "launcher/sandbox/sandbox.h"

#define REMEDY_MASKED_PROC                                                                                             \
    "this container masks parts of /proc: start it with them unmasked (Docker: --security-opt "                        \
    "systempaths=unconfined; Podman: --security-opt unmask=ALL)"

uint64_t mount_attributes(unsigned traits);

/* With O_PATH, and through no symlink: another run may be rearranging a host folder on the way. */
int open_unlinked(int base, const char *path, int flags);

/* The same for a folder below `base`, making what is missing. `mode` is for the last one, if that is. */
int open_made(int base, const char *path, mode_t mode);

/* A detached copy: ".." cannot leave it, and it has none of the mounts beneath. */
int copy_mount(int base, const char *path, unsigned traits);

/* These take `target` as the workload will see it, and need the working folder to be NEW_ROOT. */
int layout_record(struct sandbox *sandbox, const char *target, unsigned traits);
int layout_mount(struct sandbox *sandbox, const char *type, const char *target, const char *options, unsigned traits);
int layout_bind(struct sandbox *sandbox, const char *source, const char *target, unsigned traits);

/* Opens the target through no symlink, making what it lacks wherever that changes nothing on the host. */
int layout_mount_point(const struct layout *layout, const char *target, bool is_file);

/* Mounts a detached tree or file at a target that a request chose, following no symlink on the way. */
int layout_attach(struct sandbox *sandbox, int tree, const char *target, unsigned traits);
/* The same, for a `point` that is open. Either may be -1, with errno. */
int layout_attach_at(struct sandbox *sandbox, int tree, int point, const char *target, unsigned traits);
/* As layout_attach, for a copy of a folder of our own. */
int layout_attach_copy(struct sandbox *sandbox, int folder, const char *target, unsigned traits);
