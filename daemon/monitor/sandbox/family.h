/* A sandbox's processes, and what they are meant to have. */
#pragma once

#include "daemon/monitor/host/host.h"
#include "daemon/monitor/sandbox/process.h"

struct family {
    const struct host *host;
    enum sandbox_kind kind;
    const struct family *session; /* of a command, whose launcher is the session's */
    uint64_t serial;              /* names its cgroup */
    uid_t id;                     /* 0 under a daemon without root */
    uint32_t network;
    pid_t launcher; /* our child, so the number is safe until we reap it; 0 before and afterwards */
    struct process_handle supervisor, workload;
    bool passes_network_on; /* it may get the namespace of an earlier run, and leave its own to a later one */
    bool has_sweeper;
    struct process_handle sweeper; /* never killed: it leaves when it has taken the placeholders away */
    struct paired_pipe {
        int fd;         /* until its launcher has it */
        uint64_t inode; /* 0 unless it is one of a pair */
    } pipes[2];         /* its stdin and stdout */
    int task_pipe;      /* borrowed, until the hand-over */
};

/* The run or session that the family is, or is a part of. */
static inline const struct family *family_head(const struct family *family)
{
    return family->session ? family->session : family;
}

static inline void family_suffix(const struct family *family, char out[CGROUP_SUFFIX_BYTES])
{
    cgroup_home_suffix(&family->host->cgroups, family_head(family)->serial, family->session ? family->serial : 0, out);
}

static inline void family_place(const struct family *family, struct cgroup_place *out)
{
    char suffix[CGROUP_SUFFIX_BYTES];

    family_suffix(family, suffix);
    cgroup_home_place(&family->host->cgroups, family->kind, suffix, out);
}
