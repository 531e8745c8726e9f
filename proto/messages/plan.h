/* What the daemon tells a sandbox: first its spec, then its limits, and only after READY its task. */
#pragma once

#include "proto/kernel/cgroup.h"
#include "proto/messages/channel.h"
#include "proto/messages/store.h"
#include "proto/scope/cpus.h"
#include "proto/scope/limit.h"
#include "proto/scope/path_rule.h"
#include "proto/scope/scope.h"

#define PLAN_VERSION 1
#define PLAN_MAX_FOLDERS (SCOPE_MAX_MOUNTS + 2)
#define PLAN_MAX_GUARDED 128

#define SANDBOX_ID 1000        /* the uid and gid inside, of every user but root */
#define SANDBOX_NAME "sandbox" /* of the host, the user and the group */
#define HOME_DIR "/home/sandbox"

struct inode_id {
    uint64_t device, number;
};

/* The daemon's own folders and socket, and every folder above them: none may be mounted. */
struct guarded {
    uint32_t count;
    uint32_t private_count; /* the first so many are the daemon's own, and nothing beneath them may be mounted either */
    struct inode_id inodes[PLAN_MAX_GUARDED];
};

enum folder_use { FOLDER_IMAGE, FOLDER_READ, FOLDER_WRITE, FOLDER_OVERLAY };

struct folder {
    uint32_t use;
    uint32_t outermost;             /* how much of `granted` names the outermost granted folder above it */
    char granted[SCOPE_PATH_BYTES]; /* followed with no symlink */
    char below[SCOPE_PATH_BYTES];   /* resolved without leaving `granted` */
    char target[SCOPE_PATH_BYTES];
};

/* The part of a plan that comes from the scope. Unused bytes are zero, so equal scopes compare equal. */
struct sandbox_spec {
    uint32_t network;
    uint32_t session; /* it stays open for many commands */
    uint32_t debug_syscalls, write_root_owned;
    uint32_t has_secrets;    /* only in mode `proxy` */
    uint32_t work_is_sealed; /* the workspace is read-only, and yet takes the task's files */
    uint32_t keeps_cpus;     /* it cannot choose its processors */
    cpu_set_t cpus;          /* empty for those that the daemon has */
    struct port_list connect, bind;
    uint64_t overlay_scratch_bytes; /* with an overlay, root makes the scratch space and nobody can resize it */
    struct stored stored;
    char user[USER_NAME_MAX_BYTES + 4];  /* empty for SANDBOX_NAME */
    char workspace_at[SCOPE_PATH_BYTES]; /* empty for USUAL_WORK_DIR */
    uint32_t path_rules_bytes;
    char path_rules[PATH_RULES_MAX_BYTES];
    uint32_t folder_count;
    struct folder folders[PLAN_MAX_FOLDERS]; /* in mounting order; only those in use are sent */
};

struct plan {
    uint32_t type, version;
    uint32_t host_id; /* its uid and gid on the host; 0 under a daemon without root */
    uint32_t cores;
    uint32_t is_paired;        /* stdin and stdout are pipes to another sandbox */
    uint32_t leaves_network;   /* its network namespace may serve a later run */
    uint32_t has_used_network; /* as the last of the descriptors that come with it */
    struct cgroup_place cgroup;
    struct guarded guarded;
    char store[SCOPE_PATH_BYTES]; /* followed with no symlink */
    struct sandbox_spec spec;
};

struct plan_fds {
    int system_tree;  /* the host's public files, if it shows them; for a job, its program */
    int used_network; /* the namespace of a run that has ended */
};

struct limits_message {
    uint32_t type;
    uint32_t built_ahead; /* the sandbox has waited, so its folders may have changed */
    struct limits limits;
};

/*
 * Writing a task's files is free up to these bounds, and counts against its limits beyond them. The first must fit in
 * what the monitor lets the core add to a deadline, and the second in the last second of RLIMIT_CPU.
 */
#define FILES_FREE_WALL_MS 10000
#define FILES_FREE_CPU_MS 900

/* Goes to the supervisor just before the task goes to the workload. Only the patterns in use are sent. */
struct release {
    uint32_t type, pattern_count;
    uint64_t released_us; /* CLOCK_MONOTONIC */
    uint32_t has_files, padding;
    char patterns[TASK_MAX_PATTERNS][TASK_PATTERN_BYTES];
};

/* On FD_TASK: this header; the cwd, arguments, variables and any file for stdin, each with its NUL; then each file's
 * header, name and data.
 */
struct task_header {
    uint32_t arg_count, variable_count, file_count, string_bytes;
    uint32_t builtin, has_stdin_file;
    struct terminal_size terminal; /* if it has rows, each new size follows the files */
};

struct task_file_header {
    uint32_t name_bytes, executable;
    uint64_t size;
};

size_t spec_size(const struct sandbox_spec *spec);
/* The caller frees it. Only the part in use is there. */
struct sandbox_spec *spec_copy(const struct sandbox_spec *spec);
bool spec_is_valid(const struct sandbox_spec *spec);
size_t plan_size(const struct plan *plan);
bool plan_is_valid(const struct plan *plan, size_t size);

/* The first folder with that use, or NULL. */
const struct folder *spec_folder(const struct sandbox_spec *spec, enum folder_use use);

bool spec_is_root(const struct sandbox_spec *spec);
/* The one uid and gid that there is inside. */
uint32_t spec_id(const struct sandbox_spec *spec);

/* Whether it shows the host's programs and public files. */
bool spec_has_host_system(const struct sandbox_spec *spec);
/* Whether its root is a stored image's layers, and whether all of that can be written. */
bool spec_has_image_root(const struct sandbox_spec *spec);
bool spec_has_writable_root(const struct sandbox_spec *spec);

bool spec_hides_paths(const struct sandbox_spec *spec);
/* Whether it may put placeholders in a host folder, and so has a process to take them away. */
bool spec_has_sweeper(const struct sandbox_spec *spec);
/* Where the workspace appears and commands start. */
const char *spec_work_dir(const struct sandbox_spec *spec);
/* The host folder that is there, or NULL if that is scratch space. */
const struct folder *spec_workspace(const struct sandbox_spec *spec);

size_t release_size(const struct release *release);
bool release_is_valid(const struct release *release, size_t size);

/* The value of an overlay's lowerdir, relative to the layers' folder. The next call overwrites it. */
const char *stored_lowerdir(const struct stored *stored);
