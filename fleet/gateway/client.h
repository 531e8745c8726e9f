/* A client's connection to the gateway: lines in, and answers out. */
#pragma once

#include "fleet/net/channel.h"
#include "fleet/net/lines.h"
#include "proto/json/json.h"

#define MAX_CLIENTS 4096

struct client;

struct client_handlers {
    void (*line)(struct client *client, struct text line);
    void (*input_ended)(struct client *client);
    void (*relieved)(struct client *client); /* it is no longer congested */
    void (*closing)(struct client *client);
};

struct clients {
    struct event_base *base;
    const struct client_handlers *handlers;
    void *context;
    LIST_HEAD(, client) all;
    size_t count;
    uint64_t refusals[REASON_COUNT];
};

struct client {
    LIST_ENTRY(client) link;
    struct clients *set;
    struct lines *lines;
    uid_t uid;
    bool announces, has_renounced, was_congested;
    uint64_t line_begun_us;
    uint64_t home; /* the host whose receipt key it was told first */
    LIST_HEAD(, job) jobs;
    size_t job_count;
    TAILQ_HEAD(, carried) carried;
    struct json_object *listed; /* the sessions on the earlier pages of a list */
};

/* Takes the descriptor. */
void client_accept(struct clients *set, int fd);
void client_close(struct client *client);
/* Closes those that have gone, have all their answers, or are stuck in a line. */
void clients_review(struct clients *set);

/* `id` is JSON text, and `answer` what follows it and its comma. */
void client_answer(struct client *client, const char *id, struct text answer);
/* Each takes the object that it is given. `data` may be NULL. */
void client_result(struct client *client, const char *id, struct json_object *result);
void client_refuse(struct client *client, const char *id, int code, const struct error *error,
                   struct json_object *data);
void client_notify(struct client *client, struct text line);

bool client_is_congested(const struct client *client);

/* Takes the channel whose answer was just given, and finishes it once that is in the socket. */
void client_carry(struct client *client, struct channel *channel);
