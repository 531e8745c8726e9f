/*
 * What the daemon and a run's proxy agree on. The daemon sends a plan; the proxy answers READY or FAILED (report.h),
 * closes the channel, and from then on only keeps its stats in shared memory, which outlasts it however it ends.
 */
#pragma once

#include "proto/messages/channel.h"
#include "proto/scope/destination.h"
#include "proto/scope/scope.h"
#include "proto/scope/secret.h"

#define PROXY_PROGRAM "sallyport-proxy"
#define SECRET_PROXY_PROGRAM "sallyport-secret-proxy" /* the same with OpenSSL, for a sandbox that has secrets */
#define PROXY_PORT 3128                               /* on the sandbox's loopback */
#define PROXY_URL "http://127.0.0.1:3128"

/* Beside its loopback addresses, the sandbox's `lo` has these, which mean nothing on any real network. */
#define SANDBOX_IPV4                                                                                                   \
    {                                                                                                                  \
        192, 0, 0, 8                                                                                                   \
    }
#define SANDBOX_IPV6                                                                                                   \
    {                                                                                                                  \
        [5] = 1, [15] = 8                                                                                              \
    }                /* in ::/32, as ::1 is */
#define RELAY_PORT 1 /* at SANDBOX_IPV4. A task can bind no port this low */
#define NAMES_PORT 53

/* FD_CHANNEL, FD_DAEMON and FD_PROGRAM are as for a launcher. */
enum { FD_PROXY_SOCKETS = FD_TASK, FD_PROXY_STATS = FD_FLUSHED };

/* One message waits in FD_PROXY_SOCKETS, with these sockets of the sandbox's network. */
enum proxy_socket {
    SOCKET_PROXY,     /* listens at PROXY_PORT */
    SOCKET_NAMESPACE, /* no socket, but that network itself */
    SOCKET_NAMES,
    SOCKET_RELAY,
    SOCKET_RAW_RELAY, /* raw TCP, as the next two */
    SOCKET_RAW_IPV4,
    SOCKET_RAW_IPV6, /* left out on a host without IPv6 */
    SOCKET_COUNT
};
_Static_assert(SOCKET_COUNT <= CHANNEL_MAX_FDS, "they go in one message");

/* For a sandbox with secrets a second message follows, with the files that TRUST_BUNDLE and TRUST_STORE show. */
enum trust_file { TRUST_FILE_BUNDLE, TRUST_FILE_STORE, TRUST_FILE_COUNT };

/*
 * The channel of such a sandbox's proxy stays open. After the plan, and at each reload, comes MESSAGE_SECRETS with a
 * file that holds one of these for each secret of the scope, and then its value.
 */
struct secret_order {
    struct secret_use use;
    struct secret_hosts hosts;
    uint32_t size; /* 0 if it has no value now */
};

#define UPSTREAM_MAX_DIRECT 32
#define UPSTREAM_LOGIN_MAX_BYTES 768 /* USER:PASSWORD */

/* The operator's own proxy. */
struct upstream {
    struct destination server;                              /* with port 0 if there is none */
    char credentials[UPSTREAM_LOGIN_MAX_BYTES / 3 * 4 + 1]; /* in base64, or empty */
    uint32_t direct_count;
    struct destination direct[UPSTREAM_MAX_DIRECT]; /* rules for what does not go through it */
};

struct proxy_plan {
    uint32_t type, version;
    uint32_t id; /* the uid and gid to take; 0 under a daemon without root */
    uint32_t rule_count;
    uint64_t idle_ms;
    struct upstream upstream;
    char roots[SCOPE_PATH_BYTES];              /* SSL_CERT_FILE, if the daemon has that variable */
    struct destination rules[SCOPE_MAX_HOSTS]; /* only those in use are sent */
};

static inline size_t proxy_plan_size(const struct proxy_plan *plan)
{
    return offsetof(struct proxy_plan, rules) + plan->rule_count * sizeof *plan->rules;
}

enum ruling {
    RULING_ALLOWED,
    RULING_NO_RULE,
    RULING_ADDRESS,     /* the name is allowed, but it led to no address that is */
    RULING_TLS_NAME,    /* a ClientHello gave this name in a tunnel to another host */
    RULING_LOOKUP,      /* no rule allows this name on any port; the entry's port means nothing */
    RULING_SECRET,      /* a stand-in went where its secret does not */
    RULING_HOST,        /* a request to a secret's host named this other one */
    RULING_CERTIFICATE, /* a secret's host did not prove to be itself */
    RULING_COUNT
};

struct traffic {
    uint64_t count, failed; /* requests and tunnels; those of them that found no server */
    uint64_t sent_bytes, received_bytes;
};

struct stats_entry {
    struct traffic traffic;
    struct destination destination;
    struct address refused; /* with RULING_ADDRESS */
    uint16_t ruling;
    uint16_t secret; /* its place in the scope, from 1; or 0 */
};

#define STATS_MAX_ENTRIES 256

struct stats_list {
    uint64_t count;
    struct traffic unlisted; /* the sum of whatever found no room */
    struct stats_entry entries[STATS_MAX_ENTRIES];
};

/* Separate lists, so that a flood of denials cannot crowd out what was reached. */
struct proxy_stats {
    uint64_t malformed;
    struct stats_list allowed, denied;
    struct stats_list secrets; /* the requests that carried one */
};
