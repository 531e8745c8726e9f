/* A private daemon that lasts as long as this process, and leaves nothing behind however this process ends. */
#pragma once

#include "client/cli/base/sweeper.h"
#include "client/cli/rpc/connection.h"
#include "proto/wire/keys.h"

struct standalone {
    char *folder;
    struct sweeper sweeper;
    pid_t pid;
    int pidfd, log;
    struct json_object *more_grant; /* for one that serves many clients, and may store images; or NULL */
    struct json_object *scope;      /* borrowed while it starts; or NULL */
    const char *log_path;           /* only for a daemon that is to outlast us */
};

#define STANDALONE_INIT ((struct standalone){ .pidfd = -1, .log = -1 })

/* Starts a daemon that grants `key` what `scope` asks, and connects to it. Stop it also after an error. */
int standalone_start(struct standalone *daemon, const struct public_key *key, struct json_object *scope,
                     struct connection *connection, struct error *error);

struct daemon_paths {
    char *socket, *config, *state;
};

/* The last step of that. With a `log_path`, the daemon goes on after we exit, unless it is stopped. */
int standalone_launch(struct standalone *daemon, const struct daemon_paths *paths, bool no_cgroup,
                      struct connection *connection, struct error *error);

/* Replaces the error with the daemon's last words, if it had any. Returns -1. */
int standalone_failed(const struct standalone *daemon, struct error *error);

void standalone_stop(struct standalone *daemon);
