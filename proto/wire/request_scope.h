/* A payload's "scope": what the sandbox is built from. */
#pragma once

#include "proto/scope/scope.h"
#include "proto/scope/secret.h"
#include "proto/wire/limit_json.h"

/* Paths are absolute and normalized: no ".", "..", doubled or trailing slash. Absent ones are NULL. */
struct scope {
    struct limits limits; /* LIMIT_UNSET where the request is silent */
    enum workspace_mode workspace_mode;
    char *workspace, *workspace_at;
    size_t mount_count;
    struct {
        char *path, *target;
        bool writable;
    } mounts[SCOPE_MAX_MOUNTS];
    char *root;
    const char *image, *user;
    uint64_t disk_bytes; /* 0 for none */
    enum network_mode network;
    size_t host_count;
    const char **hosts;
    struct port_list connect, bind;
    size_t secret_count;
    struct secret_use *secrets;
    struct bytes path_rules;
    uint32_t cpus;       /* 0 if it is not pinned */
    bool work_is_sealed; /* a read-only workspace that is empty, or takes files */
    bool debug_syscalls;
    bool cgroup_optional;
};

/* `object` is NULL when the payload has no scope. */
int request_decode_scope(struct json_object *object, struct scope *out, struct error *error);
void request_clear_scope(struct scope *scope);

/* Where the workspace appears and commands start. */
const char *scope_work_dir(const struct scope *scope);
/* Whether anything on the host can be written. */
bool scope_writes_host(const struct scope *scope);

/* Without a proxy, a stand-in has nowhere to go. */
static inline bool scope_has_secret_proxy(const struct scope *scope)
{
    return scope->secret_count > 0 && scope->network == NETWORK_PROXY;
}
