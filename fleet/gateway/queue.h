/*
 * The runs that wait for a host. As on one daemon, a free place goes to the key that has the fewest running. A gateway
 * checks no signature, so a share is that of a key and a local user, and counts for less until a host has started one
 * of its runs.
 */
#pragma once

#include "proto/wire/digest.h"

#include <sys/queue.h>

struct ticket {
    void *owner;
    TAILQ_ENTRY(ticket) link;
    struct share *share;
    bool is_queued;
};

struct share {
    TAILQ_ENTRY(share) link; /* the one served longest ago comes first */
    char key[SHA256_HEX_BYTES];
    uid_t uid;
    TAILQ_HEAD(tickets, ticket) tickets;
    size_t members, queued, running;
    uint64_t held_bytes;
    bool is_proven, is_blocked;
};

struct queue {
    TAILQ_HEAD(, share) shares;
    size_t queued;
};

/* False if that user has too many keys waiting that no host has accepted. */
bool queue_join(struct queue *queue, struct ticket *ticket, const char *key, uid_t uid);
void queue_leave(struct queue *queue, struct ticket *ticket);

void queue_push(struct queue *queue, struct ticket *ticket, bool at_front);
void queue_pull(struct queue *queue, struct ticket *ticket);

enum service { SERVICE_GIVEN, SERVICE_NOT_FOR_THIS, SERVICE_NONE_FOR_KEY };

/* With SERVICE_GIVEN, `serve` has pulled the ticket. */
void queue_serve(struct queue *queue, enum service (*serve)(void *owner));

/* The owner of the ticket that must give way if there are more than `most`, or NULL. */
void *queue_surplus(const struct queue *queue, size_t most);
