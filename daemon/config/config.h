/* The configuration: settings, client keys and their grants. Only a reload changes it. */
#pragma once

#include "daemon/config/secrets.h"
#include "proto/messages/proxy.h"
#include "proto/messages/system_tree.h"
#include "proto/wire/fleet.h"
#include "proto/wire/keys.h"
#include "proto/wire/request.h"

#include <sched.h>
#include <sys/types.h>

#define SYSTEM_MAX_PATHS 32
#define KEY_NAME_BYTES 65

struct path_list {
    uint32_t count;
    char paths[SYSTEM_MAX_PATHS][SYSTEM_PATH_BYTES];
};

/* What the operator adds to the host's public files, and takes away. Unused bytes are zero. */
struct system_paths {
    struct path_list show, hide;
};

struct settings {
    char *audience;                       /* NULL: use the one kept in the state folder */
    char fleet[FLEET_NAME_MAX_BYTES + 1]; /* a second audience, or empty */
    uid_t fleet_user;                     /* the agent's; 0 if there is none but root and the daemon's own */
    uint32_t max_running, max_queued, warm_sandboxes, max_sessions;
    bool max_running_is_set; /* and so a hard cap */
    uint32_t uid_first, uid_count;
    bool has_operator_group;
    gid_t operator_group;
    uint32_t max_lifetime_s, max_skew_s;
    uint32_t max_connections;
    uint64_t max_buffered_bytes;
    uint64_t max_memory_bytes; /* 0: the monitor works it out from the host */
    uint64_t ready_timeout_ms, message_timeout_ms, drain_timeout_ms, proxy_idle_ms;
    uint64_t audit_max_bytes;
    struct upstream upstream_proxy;
    struct system_paths system;
    cpu_set_t reserved_cpus; /* as written; those of the start stay in force */
};

struct granted_folder {
    char *written; /* normalized, as the operator spelled it */
    char *real;    /* with the operator's own symlinks resolved; the launcher follows none in it */
};

struct granted_secret {
    char name[SECRET_NAME_BYTES];
    struct secret_hosts hosts;
};

struct grant {
    struct limits ceilings; /* LIMIT_UNSET where the default ceiling holds */
    size_t read_count, write_count, host_count;
    struct granted_folder *read, *write;
    struct destination *hosts;
    size_t lender_count;
    char (*lenders)[KEY_NAME_BYTES]; /* the keys whose images it may use */
    size_t secret_count;
    struct granted_secret *secrets;
    struct bytes path_rules; /* imposed on every host folder */
    struct port_list connect, bind;
    bool debug_syscalls, write_root_owned;
    uint32_t max_running; /* 0: only the daemon's own bound */
    uint32_t max_sessions, max_cpus;
    uint64_t session_life_ms;
    uint64_t storage_bytes;
    int64_t expires_at; /* Unix seconds; 0: never */
};

struct client_key {
    char name[KEY_NAME_BYTES];
    struct public_key public;
    struct grant grant;
};

struct config {
    struct settings settings;
    size_t key_count;
    struct client_key *keys; /* in order of id */
    struct secrets secrets;
    char *warnings; /* one string after another */
    size_t warnings_size;

    /* The last reload. After a failure, all else is as it was before, less the keys that have been removed. */
    uint64_t reload_began_us;
    bool reload_failed;
    struct error reload_error;
};

void settings_clear(struct settings *settings);
void grant_clear(struct grant *grant);
bool grant_equals(const struct grant *one, const struct grant *other);
/* The hosts that get that secret, or NULL if it is not granted. */
const struct secret_hosts *grant_find_secret(const struct grant *grant, const char *name);

void config_free(struct config *config);

/* Takes the contents of `newer` and frees it. Pointers to `config` and its settings stay good, and none to a key. */
void config_replace(struct config *config, struct config *newer);
void config_keep_keys(struct config *config, const bool *kept);
const struct client_key *config_find_key(const struct config *config, const char *key_id);

/* The first warning if `previous` is NULL, and NULL after the last. */
const char *config_next_warning(const struct config *config, const char *previous);
