/* The new root's mounts. Each is recorded as it is made, to hold the kernel's mount table to afterwards. */
#pragma once

#include "proto/base/util.h"

struct sandbox;

/* The scratch tmpfs covers /tmp while the root is built, in the sandbox's own mount namespace. */
#define STAGING "/tmp"
#define NEW_ROOT STAGING "/root"

#define WORK_DIR "/work"
#define SANDBOX_NAME "sandbox" /* of the host, the user and the group */
#define HOME_DIR "/home/sandbox"
#define SCRATCH_VIEW "/dev/shm" /* a part of the scratch space that no scope can mount over */
#define SCRATCH_DIRS "/tmp", "/var/tmp", SCRATCH_VIEW, HOME_DIR /* writable in every sandbox */
#define CGROUP_VIEW "/sys/fs/cgroup"
#define CANARY_DIR "/.sallyport"
#define CANARY_FILE CANARY_DIR "/canary"
#define CANARY_SOCKET CANARY_DIR "/socket"

#define REMEDY_MASKED_PROC                                                                                             \
    "this container masks parts of /proc: start it with them unmasked (Docker: --security-opt "                        \
    "systempaths=unconfined; Podman: --security-opt unmask=ALL)"

/* Every mount is nosuid and, unless a trait says otherwise, read-only and nodev. */
enum mount_trait {
    MOUNT_WRITABLE = 1,
    MOUNT_DEVICES = 2,
    MOUNT_TREE = 4,     /* the host may have mounts beneath it, which come along under the same flags */
    MOUNT_HOST = 8,     /* a folder that the scope named */
    MOUNT_COVERED = 16, /* Landlock's fixed rules cover it, or it is meant to have none */
};

#define LAYOUT_MAX_MOUNTS 160

struct planned_mount {
    uint32_t id;
    uint16_t traits, target; /* an offset into `names` */
};

/* The supervisor sends the part in use to the workload, as MESSAGE_BUILT. */
struct layout {
    uint32_t type, count, names_bytes;
    struct planned_mount mounts[LAYOUT_MAX_MOUNTS];
    char names[32 * KIB];
};

static inline const char *layout_target(const struct layout *layout, const struct planned_mount *mount)
{
    return layout->names + mount->target;
}

uint64_t mount_attributes(unsigned traits);

/* These take `target` as the workload will see it, and need the working folder to be NEW_ROOT. */
int layout_record(struct sandbox *sandbox, const char *target, unsigned traits);
int layout_mount(struct sandbox *sandbox, const char *type, const char *target, const char *options, unsigned traits);
int layout_bind(struct sandbox *sandbox, const char *source, const char *target, unsigned traits);

/* Mounts a detached tree at a target that a request chose, following no symlink on the way. */
int layout_attach(struct sandbox *sandbox, int tree, const char *target, unsigned traits);
