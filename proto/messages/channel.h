/* Typed messages on a SOCK_SEQPACKET pair. Both ends are of one build, so a message is its struct. */
#pragma once

#include "proto/base/util.h"

#define CHANNEL_MAX_FDS 32

/* What the daemon hands a launcher, beside the streams at 0, 1 and 2. A waiting workload has none above FD_DAEMON. */
enum {
    FD_CHANNEL = 3,
    FD_TASK,
    FD_DAEMON,
    FD_FIRST_FREE,
    FD_FLUSHED = FD_FIRST_FREE, /* an eventfd: all output has been handed on */
    FD_PROGRAM,                 /* the launcher's own executable */
    FD_HANDED_COUNT
};

enum message_type {
    /* From the daemon, in this order: plan.h */
    MESSAGE_PLAN = 0x53500001,
    MESSAGE_LIMITS,
    MESSAGE_RELEASE,
    MESSAGE_STOP,
    /* To the daemon: report.h */
    MESSAGE_FAILED,
    MESSAGE_PARKED,
    MESSAGE_READY,
    MESSAGE_VERDICT,
    MESSAGE_ENTRY,
    MESSAGE_DATA,
    MESSAGE_DONE,
    /* Between supervisor and workload */
    MESSAGE_BUILT,
    MESSAGE_CONFINED,
    MESSAGE_EXEC_FAILED,
    /* From workload to supervisor, and then to the daemon. Only a task with files has it. */
    MESSAGE_FILES_WRITTEN,
    /* Only in a session: session.h */
    MESSAGE_END_AT,
    MESSAGE_SERVING,
    MESSAGE_COMMAND,
    MESSAGE_SIGNAL,
    MESSAGE_SNAPSHOT,
    /* To a proxy: proxy.h */
    MESSAGE_SECRETS,
    /* From supervisor to workload at release, with a writable mount of a sealed workspace */
    MESSAGE_HATCH,
};

struct passed_fds {
    size_t count;
    int fds[CHANNEL_MAX_FDS];
};

/* `passed` may be NULL. */
int channel_send(int channel, const void *message, size_t size, const struct passed_fds *passed);
int channel_send_type(int channel, enum message_type type);

/* The same, but never waits, whatever the peer has done to the socket's flags. */
int channel_send_now(int channel, const void *message, size_t size, const struct passed_fds *passed);

/* The size, 0 at the end, or -1; a message that does not fit is EMSGSIZE, and descriptors that do not are EMFILE. */
ssize_t channel_receive(int channel, void *message, size_t size, struct passed_fds *passed, int flags);

void passed_fds_close(struct passed_fds *passed);

/*
 * For a struct that is all descriptors, of which any may be -1. `present` is the field of the message that says which
 * are not. Sending never waits, and a message of another size is EMSGSIZE.
 */
int channel_send_sparse(int channel, void *message, size_t size, uint32_t *present, const void *fds, size_t fds_size);
ssize_t channel_receive_sparse(int channel, void *message, size_t size, const uint32_t *present, void *fds,
                               size_t fds_size);
void fds_close(void *fds, size_t fds_size);

/* Whether a fixed-size field holds its NUL. */
#define FIELD_ENDS(field) (memchr(field, '\0', sizeof(field)) != NULL)
