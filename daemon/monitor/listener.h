/* The Unix socket that clients connect to. The monitor makes and removes it, and only the core accepts from it. */
#pragma once

#include "daemon/common/options.h"
#include "proto/base/error.h"

#include <sys/stat.h>

struct listener {
    int fd;
    struct stat file; /* of the socket that we bound, so as never to remove a successor's */
};

/* Takes the socket that systemd passed, and its path into `options`; or binds one, never over a live socket. */
int listener_open(struct listener *listener, struct options *options, struct error *error);
void listener_close(struct listener *listener, const struct options *options);
