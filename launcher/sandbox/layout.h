/* The new root: its well-known paths, and the list of its mounts that the kernel's mount table is held to. */
#pragma once

#include "proto/messages/plan.h"

#include <sys/stat.h>

/* The scratch tmpfs covers /tmp while the root is built, in the sandbox's own mount namespace. */
#define STAGING "/tmp"
#define NEW_ROOT STAGING "/root"

#define SPACE STAGING "/space"   /* where writes land: a folder of the scratch space, or a disk */
#define WRITTEN SPACE "/written" /* what was written, laid out as the root is */
#define TREE STAGING "/tree"     /* that over an image's layers */
#define BOTTOM STAGING "/bottom" /* an overlay with no upper layer needs two lower ones */

#define SCRATCH_VIEW "/dev/shm"                       /* a part of the scratch space that no scope can mount over */
#define SCRATCH_DIRS "/tmp", "/var/tmp", SCRATCH_VIEW /* writable in every sandbox, as its home is */
#define CGROUP_VIEW "/sys/fs/cgroup"
#define CANARY_DIR "/.sallyport"
#define EMPTY_DIR CANARY_DIR "/empty"
#define ANCHORS CANARY_DIR "/anchors"
#define CANARY_FILE CANARY_DIR "/canary"
#define CANARY_SOCKET CANARY_DIR "/socket"

/* Every mount is nosuid and, unless a trait says otherwise, read-only and nodev. */
enum mount_trait {
    MOUNT_WRITABLE = 1,
    MOUNT_DEVICES = 2,
    MOUNT_TREE = 4,     /* the host may have mounts beneath it, which come along under the same flags */
    MOUNT_HOST = 8,     /* a folder of the host that the scope or the system tree named */
    MOUNT_COVERED = 16, /* Landlock's fixed rules cover it, or it is meant to have none */
    /* Why no socket or FIFO of the host's can be reached through a MOUNT_HOST (mounts/shield.h): */
    MOUNT_OVERLAY = 32,
    MOUNT_GROUPLESS = 64,
    MOUNT_FILE = 128,
    MOUNT_SYSTEM = 256, /* named by the system tree, and trusted as /usr is to hold no socket */
    MOUNT_LAYERS = 512, /* a part of the overlay on an image's layers */
    MOUNT_HIDES = 1024,
    MOUNT_PROTECTS = 2048,
    MOUNT_ANCHORS = 4096, /* one of those at ANCHORS */
    MOUNT_SEALED = 8192,  /* read-only, but Landlock lets the task's files in by another mount of it */
};

#define LAYOUT_MAX_MOUNTS 960

struct planned_mount {
    uint32_t id;
    uint16_t traits, target; /* an offset into `names` */
};

/* The supervisor sends the part in use to the workload, as MESSAGE_BUILT. */
struct layout {
    uint32_t type, count, names_bytes;
    char home[256];
    struct planned_mount mounts[LAYOUT_MAX_MOUNTS];
    char names[63 * KIB];
};

static inline const char *layout_target(const struct layout *layout, const struct planned_mount *mount)
{
    return layout->names + mount->target;
}

static inline bool layout_exposes_sockets(const struct layout *layout)
{
    for (const struct planned_mount *mount = layout->mounts; mount < layout->mounts + layout->count; mount++)
        if (mount->traits & MOUNT_HOST &&
            !(mount->traits & (MOUNT_OVERLAY | MOUNT_GROUPLESS | MOUNT_FILE | MOUNT_SYSTEM)))
            return true;
    return false;
}

/* A mode that no other folder has, by which one that only keeps a protected path's place is known. */
#define PLACEHOLDER_MODE 01751

static inline bool is_placeholder(mode_t mode)
{
    return (mode & (S_IFMT | 01777)) == (S_IFDIR | PLACEHOLDER_MODE);
}
