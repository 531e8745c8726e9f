/*
 * What a sandbox tells the daemon: PARKED (with the pidfds of supervisor and workload and, if it has them, the
 * sweeper's, a session's door and the socket for the proxy), READY, FILES_WRITTEN if the task has files, VERDICT and,
 * if the verdict says so, ENTRY and DATA until DONE. FAILED takes the place of PARKED or READY.
 */
#pragma once

#include "proto/messages/channel.h"
#include "proto/messages/control.h"

enum failure_kind {
    FAILURE_ENFORCEMENT, /* this host cannot provide the control */
    FAILURE_DENIED,      /* the scope leads outside its grant */
    FAILURE_INVALID,     /* the scope names something that is not there */
    FAILURE_BUSY,        /* the session has no room for the command */
    FAILURE_DISTURBED,   /* the command's process died as it waited, which another command can bring about */
    FAILURE_LAUNCHER,    /* the launcher's own work failed, which is no control's doing */
};

struct failure {
    uint32_t type, kind, control;
    int32_t errnum; /* 0 when the kernel answered, but not what it should have */
    char step[256];
    char remedy[320];
};

#define READY_MAX_NOTES 112

enum note_kind { NOTE_NUMBER, NOTE_FLAG, NOTE_TEXT };

/* One value that the kernel gave back. */
struct note {
    uint8_t control, kind;
    char key[30];
    union {
        uint64_t number;
        char text[32];
    };
};

struct ready {
    uint32_t type, count;
    struct note notes[READY_MAX_NOTES]; /* only those in use are sent */
};

enum outcome {
    OUTCOME_EXITED,
    OUTCOME_SIGNALED,
    OUTCOME_WALL_TIMEOUT,
    OUTCOME_CPU_TIMEOUT,
    OUTCOME_MEMORY_LIMIT,
    OUTCOME_OUTPUT_LIMIT,
    OUTCOME_CANCELLED, /* from the supervisor: the daemon said STOP, and knows why */
    OUTCOME_EXEC_FAILED,
    OUTCOME_LOST,
    OUTCOME_COUNT
};

enum killer {
    KILLER_NONE,
    KILLER_SUPERVISOR,
    KILLER_KERNEL,
    KILLER_DAEMON,
    KILLER_BACKSTOP,
    KILLER_CLIENT,
    KILLER_OPERATOR,
    KILLER_REVOCATION,
    KILLER_SHUTDOWN,
    KILLER_OVERLOAD,
    KILLER_EXPIRY,
    KILLER_GUARD, /* the supervisor, because the host replaced a hidden or protected path */
    KILLER_COUNT
};

enum exec_step {
    EXEC_STEP_TASK,
    EXEC_STEP_FILES,
    EXEC_STEP_CWD,
    EXEC_STEP_EXEC,
    EXEC_STEP_TERMINAL,
    EXEC_STEP_STDIN,
    EXEC_STEP_COUNT
};

/* What would have let a denied call through. */
enum hint { HINT_NONE, HINT_DEBUG, HINT_SETUID, HINT_UNIX_SOCKET, HINT_NETWORK, HINT_LISTEN, HINT_COUNT };

#define VERDICT_MAX_DENIALS 64
#define DENIAL_OTHERS (-1) /* stands for every call that the list had no room for */

struct denial {
    int32_t syscall;
    uint32_t hint;
    uint64_t count;
};

/* The file that is a task's stdin, as it was just before the program started. */
struct stdin_file {
    uint64_t bytes;
    char sha256[72]; /* in hex; empty if there is none */
};

struct verdict {
    uint32_t type, outcome, killer;
    int32_t code; /* the exit code, signal or errno, by outcome */
    uint32_t exec_step;
    uint32_t files_follow;
    uint64_t wall_us, cpu_us, memory_peak_bytes, rss_peak_bytes;
    uint64_t cpu_wait_us, ended_us;
    struct stdin_file stdin_file;
    uint64_t forks_refused, files_at_limit, scratch_was_full;
    uint32_t denial_count, padding;
    struct denial denials[VERDICT_MAX_DENIALS];
};

enum entry_kind { ENTRY_FILE, ENTRY_OMITTED, ENTRY_ADDED, ENTRY_CHANGED, ENTRY_DELETED, ENTRY_KIND_COUNT };

enum omission {
    OMIT_SYMLINK,
    OMIT_NOT_REGULAR,
    OMIT_UNREADABLE,
    OMIT_BAD_NAME,
    OMIT_TOO_DEEP,
    OMIT_COLLECT_BYTES,
    OMIT_COLLECT_FILES,
    OMIT_TOO_MANY_ENTRIES,
    OMIT_NO_MATCH,
    OMIT_INTERRUPTED,
    OMIT_COUNT
};

#define ENTRY_PATH_BYTES 1024
#define DATA_MAX_BYTES (60 * KIB)
/* With these, names leave room in a result for its data, though each stands in it and its receipt up to five times. */
#define ENTRY_MAX_OMITTED 100
#define ENTRY_MAX_CHANGES 10000
#define ENTRY_NAMES_MAX_BYTES (448 * KIB)

/* A file's DATA follows its entry. An omission with the same path right after that withdraws the file. */
struct path_entry {
    uint32_t type, kind;
    uint32_t executable, omission;
    char path[ENTRY_PATH_BYTES];
};

struct data {
    uint32_t type;
    uint8_t bytes[DATA_MAX_BYTES];
};

struct done {
    uint32_t type, omitted_count, changes_complete;
};

union report {
    uint32_t type;
    struct failure failure;
    struct ready ready;
    struct verdict verdict;
    struct path_entry entry;
    struct data data;
    struct done done;
};

extern const char *const outcome_names[OUTCOME_COUNT];
extern const char *const killer_names[KILLER_COUNT];
extern const char *const exec_step_names[EXEC_STEP_COUNT];
extern const char *const hint_names[HINT_COUNT];
extern const char *const omission_names[OMIT_COUNT];

size_t ready_size(const struct ready *ready);

/* The caller frees it. Only the notes in use are there. */
struct ready *ready_copy(const struct ready *ready);

/* What a name takes from ENTRY_NAMES_MAX_BYTES: its length in JSON. */
size_t entry_name_cost(const char *path);

/* Whether the size fits the type, every enum is in range and every string ends and is printable. */
bool report_is_valid(const union report *report, size_t size);
