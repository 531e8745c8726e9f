/* The sandbox under construction. Launcher, supervisor and workload each have their own copy, by fork. */
#pragma once

#include "launcher/sandbox/layout.h"
#include "proto/kernel/cgroup_files.h"
#include "proto/messages/plan.h"
#include "proto/messages/proxy.h"
#include "proto/messages/report.h"

#include <sys/stat.h>

enum process { PROCESS_LAUNCHER, PROCESS_SUPERVISOR, PROCESS_WORKLOAD, PROCESS_COUNT };

/* A host folder, from the moment that it was checked. */
struct pin {
    int fd;     /* the folder, then the detached copy of its mounts; -1 once closed */
    int number; /* what `fd` was, to read back that it is closed */
    struct inode_id inode;
    uid_t owner;
    gid_t group;
    mode_t mode;
    struct timespec changed;
    bool symlinked;     /* so it may lie anywhere in the granted folder, whatever its name says */
    bool wants_overlay; /* as its shield */
    unsigned shield;    /* the mount trait that says which one it has, or 0 */
};

/* A sandbox's own files, each as a detached mount or -1. */
struct space {
    int disk, layers, draft; /* from the store, until they are mounted */
    int merged;              /* WRITTEN over the layers, or alone */
    int written, lower;      /* its two parts, for a session's snapshots. A job has only the second */
};

struct sandbox {
    enum process process;
    enum sandbox_kind kind;
    uint64_t serial;         /* of a command: names its cgroup */
    enum control_id control; /* the one at work, to which failures and notes belong */
    struct limits limits;
    struct limits session_limits; /* for a command's workload */
    bool built_ahead;
    struct failure failure;

    uint64_t clone_flags;
    uid_t host_uid;
    gid_t host_gid;

    struct plan_fds given;
    bool reuses_network;

    int parent;        /* pidfd */
    int workload;      /* the supervisor's pidfd of it */
    int inner;         /* between supervisor and workload */
    int outer;         /* between launcher and supervisor */
    int timer;         /* the supervisor's wall clock */
    int notifications; /* of denied syscalls */
    int ruleset;       /* the supervisor's Landlock rules, until it enters them */
    int hatch;         /* the supervisor's writable mount of a sealed workspace, for the task's files */
    int canary_socket;
    int proxy_socket;
    int trust_files[TRUST_FILE_COUNT];
    int sweeper, sweeper_channel; /* its pidfd, and where placeholders are sent */
    uint32_t placeholders;
    uint64_t unmatched_rules;
    int overlay_lower, overlay_upper, overlay_merged;
    int scratch; /* the tmpfs, if root has made it for an overlay; then also: */
    bool overlay_is_roots;
    struct space space;
    struct cgroup_files cgroup;
    int cgroup_exits[CGROUP_ROLE_COUNT]; /* by which a session's init leaves that cgroup for the daemon's */

    char status[8192]; /* /proc/self/status, read once for all the controls that measure by it */
    struct ready ready;
    struct pin pins[PLAN_MAX_FOLDERS];
    struct layout layout;
    struct plan plan;
};

extern const char *const process_names[PROCESS_COUNT];

void sandbox_init(struct sandbox *sandbox);

static inline bool sandbox_is_privileged(const struct sandbox *sandbox)
{
    return sandbox->plan.host_id != 0;
}

/* Whether its workspace is an overlay that a program can change. */
static inline bool sandbox_has_changes(const struct sandbox *sandbox)
{
    return sandbox->overlay_upper >= 0 && !sandbox->plan.spec.work_is_sealed;
}

/* If so, the launcher has to confirm them when the limits arrive. */
static inline bool sandbox_has_host_folders(const struct sandbox *sandbox)
{
    return sandbox->plan.spec.folder_count > 0;
}

/* Each returns -1. `fail` takes the cause from errno; `mismatch` is for an answer that is not what was planned. */
PRINTF_LIKE(3) int fail(struct sandbox *sandbox, const char *remedy, const char *step, ...);
PRINTF_LIKE(2) int mismatch(struct sandbox *sandbox, const char *finding, ...);
PRINTF_LIKE(5)
int refuse(struct sandbox *sandbox, enum failure_kind kind, int errnum, const char *remedy, const char *step, ...);

#define REMEDY_HOST "check the daemon's log and limits, and run 'sallyport doctor'"
#define REMEDY_CONTAINER "in a container, 'sallyport doctor' names the flags that it lacks"

/* What a measurement saw, for READY. Each returns 0. */
int note_number(struct sandbox *sandbox, const char *key, uint64_t value);
int note_flag(struct sandbox *sandbox, const char *key, bool value);
int note_text(struct sandbox *sandbox, const char *key, const char *value);

/* Sends the failure toward the daemon and ends this process. */
_Noreturn void sandbox_abandon(struct sandbox *sandbox);

/* The same, for a step that belongs to no control. It takes the cause from errno. */
_Noreturn void sandbox_abandon_at(struct sandbox *sandbox, const char *remedy, const char *step);
