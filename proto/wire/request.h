/* The signed payload, checked and typed. Whether a key may ask for it is the daemon's business. */
#pragma once

#include "proto/json/json.h"
#include "proto/scope/limit.h"
#include "proto/scope/scope.h"

#define PROTOCOL_VERSION 1
#define AUDIENCE_MAX_BYTES 255

/* Paths are absolute and normalized: no ".", "..", doubled or trailing slash. Absent ones are NULL. */
struct scope {
    struct limits limits; /* LIMIT_UNSET where the request is silent */
    enum workspace_mode workspace_mode;
    char *workspace;
    size_t mount_count;
    struct {
        char *path, *target;
    } mounts[SCOPE_MAX_MOUNTS];
    char *root;
    enum network_mode network;
    size_t host_count;
    const char **hosts;
    struct port_list connect, bind;
    bool debug_syscalls;
    bool cgroup_optional;
};

struct task_file {
    const char *name; /* relative to /work, with no empty, "." or ".." component */
    struct bytes content;
    bool executable;
};

struct task {
    size_t arg_count, variable_count, file_count, pattern_count;
    const char **args;
    char **variables; /* NAME=VALUE */
    const char *cwd;  /* NULL for /work; a relative one starts there */
    struct bytes input;
    bool stream_stdin, stream_output;
    struct task_file *files;
    const char **patterns; /* relative to /work */
};

struct request {
    struct json_object *json; /* owns the const strings; base64 bulk is dropped from it once decoded */
    const char *key, *audience, *nonce;
    int64_t issued_at, expires_at;
    struct scope scope;
    struct task task;
};

/* Free with request_clear, also after an error. */
int request_decode(const void *payload, size_t size, struct request *out, struct error *error);
void request_clear(struct request *request);

/* Reads a "limits" object; NULL is an empty one. `spelled` also takes "2s" and "256M", as files that people write do.
 */
int limits_from_json(struct json_object *object, const char *where, bool spelled, struct limits *out,
                     struct error *error);
/* Leaves out what is LIMIT_UNSET or LIMIT_NONE. */
struct json_object *limits_to_json(const struct limits *limits);
