/* What the monitor learns about its host, and takes hold of there, at start. */
#pragma once

#include "daemon/monitor/host/cgroup_home.h"
#include "daemon/monitor/host/guard.h"
#include "daemon/monitor/host/ids.h"
#include "daemon/monitor/host/networks.h"
#include "daemon/monitor/host/spawner.h"

enum { NAMESPACE_NET, NAMESPACE_MNT, NAMESPACE_COUNT = 7 };
extern const char *const namespace_links[NAMESPACE_COUNT];

struct sealed_program {
    int file;   /* or -1 */
    int errnum; /* why there is none; 0 if it is not installed */
};

struct host {
    char *launcher;
    int launcher_file; /* what is run, whatever becomes of the path: a workspace may hold it */
    struct sealed_program proxy, secret_proxy, image; /* copies, for the same reason */
    char *store;                                      /* the real path of the images and disks */
    int own_pidfd;                                    /* by which its children see whether the daemon lives */
    struct spawner spawner;
    struct cgroup_home cgroups;
    struct guard guard;
    struct ids ids;
    struct networks networks;
    uint64_t max_descriptors;

    /* The daemon's own, for a sandbox's to be told from. */
    char namespaces[NAMESPACE_COUNT][32];
    unsigned pid_depth;
    uint64_t seccomp_filters;
};

/* A host that cannot build sandboxes is no error here: each run is refused with the cause instead. */
int host_survey(struct host *host, const struct options *options, struct error *error);
void host_leave(struct host *host);

/* How many PID namespaces a process is in, by its /proc/PID/status, and its pid in the innermost. */
unsigned status_pid_depth(const char *status, uint64_t *innermost);

/* Whether /proc is mounted with a hidepid that applies to us. Leaves errno as it was. */
bool host_hides_processes(void);
