/* A sandbox as the daemon sees it: a launcher, its channel and pipes, and what is left to clear up after it. */
#pragma once

#include "daemon/daemon.h"

enum box_pipe { PIPE_STDIN, PIPE_STDOUT, PIPE_STDERR, PIPE_TASK, PIPE_COUNT };

/* A process that the launcher says is ours. Its pidfd makes sure that /proc speaks of that very process. */
struct witness {
    int pidfd, proc;
    pid_t pid;
};

/* These are called from the event loop only, never from within a box_ function. */
struct box_listener {
    /* A well-formed report; PARKED only once its processes have been checked. */
    void (*report)(void *owner, const union report *report, size_t size);
    /* The sandbox broke the protocol or failed that check, and is being killed. `gone` follows. */
    void (*error)(void *owner, const struct error *error);
    /* No more reports will come, and every process inside is dead. */
    void (*gone)(void *owner);
};

struct box {
    LIST_ENTRY(box) link;
    struct daemon *daemon;
    const struct box_listener *listener;
    void *owner;

    uint64_t serial; /* names its cgroup */
    uint32_t network, uid_first, uid_count;
    pid_t launcher; /* our child, so the number is safe until we reap it; 0 afterwards */
    struct witness supervisor, workload;
    int channel, flushed;
    int pipes[PIPE_COUNT]; /* our ends, which the owner may take */
    int proxy_socket;      /* listens inside the sandbox; ours until its proxy starts */
    struct proxy *proxy;

    bool parked, discarded;
    unsigned removals_tried;
    struct event *reports, *death, *timer;
};

/* Spawns a launcher and sends it the plan for `spec`. */
struct box *box_launch(struct daemon *daemon, const struct sandbox_spec *spec, struct error *error);

/* With no listener, nothing more is heard from it. */
void box_adopt(struct box *box, const struct box_listener *listener, void *owner);

/* Closes what only the check before release needs. */
void box_note_released(struct box *box);

/* A sandbox that cannot be told is dying, and `gone` will say so. */
void box_send(struct box *box, const void *message, size_t size);

/* box_kill ends what is inside, and leaves the launcher to hand on the last output; box_destroy ends that too. */
void box_kill(struct box *box);
void box_destroy(struct box *box);

/* Whether the ends of stdout and stderr were the workload's, and not the launcher's death. */
bool box_output_is_whole(const struct box *box);

/* Ends the owner's interest. The box frees itself once its processes and cgroup are gone. */
void box_discard(struct box *box);

int box_figure(const struct box *box, enum cgroup_figure figure, uint64_t *out);
void boxes_note_reaped(struct daemon *daemon, pid_t child);

/* Returns -1. */
PRINTF_LIKE(3) int error_control(struct error *error, enum control_id control, const char *format, ...);
void error_from_failure(struct error *error, const struct failure *failure);
