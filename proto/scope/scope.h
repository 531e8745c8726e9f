/* The vocabulary and bounds of a scope, shared by requests and plans. */
#pragma once

#include "proto/base/util.h"

#define SCOPE_PATH_BYTES 1024            /* with the NUL */
#define STDIN_FILE_MAX_BYTES (256 * MIB) /* about what can be hashed off the program's clock */
#define SCOPE_MAX_MOUNTS 16
#define SCOPE_MAX_PORTS 64
#define SCOPE_MAX_HOSTS 256
#define SCOPE_HOST_MAX_BYTES 300

#define USUAL_WORK_DIR "/work"

#define IMAGE_NAME_MAX_BYTES 200
#define IMAGE_MAX_LAYERS 400 /* their names must fit in the one page of a mount's options */
#define USER_NAME_MAX_BYTES 32
#define DISK_MIN_BYTES (16 * MIB)
#define STORAGE_MAX_BYTES (65536 * GIB)

enum workspace_mode { WORKSPACE_NONE, WORKSPACE_RO, WORKSPACE_RW, WORKSPACE_OVERLAY };
enum network_mode { NETWORK_NONE, NETWORK_PROXY, NETWORK_PORTS };

/* A command of a session is built as a sandbox is, inside the session's. */
enum sandbox_kind { KIND_RUN, KIND_SESSION, KIND_COMMAND };

struct port_list {
    uint32_t count;
    uint16_t ports[SCOPE_MAX_PORTS];
};

bool port_list_has(const struct port_list *list, uint16_t port);

/* Whether the sandbox needs that path for itself, so that neither a mount nor the workspace may cover it. */
bool target_is_reserved(const char *target);

/* Whether it is safe as a field of /etc/passwd and as a folder's name, and cannot be taken for a uid. */
bool user_name_is_valid(const char *name);

struct terminal_size {
    uint16_t rows, columns;
};

#define SESSION_DEFAULTS_MAX_BYTES (128UL * 1024)
#define TASK_MAX_ARGS 65536
#define TASK_MAX_VARIABLES 4096
#define TASK_STRINGS_MAX_BYTES (2UL * 1024 * 1024) /* argv and environment together */
#define TASK_MAX_FILES 10000
#define TASK_MAX_PATTERNS 64
#define TASK_PATTERN_BYTES 256 /* with the NUL */
#define TASK_MAX_DEPTH 32      /* components of a file's name, in or out */
