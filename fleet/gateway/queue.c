#include "fleet/gateway/queue.h"

#define MAX_UNPROVEN 256
#define LOOK_AHEAD 16 /* so that runs that wait for an image hold up few others */

bool queue_join(struct queue *queue, struct ticket *ticket, const char *key, uid_t uid)
{
    struct share *share;
    size_t unproven = 0;

    TAILQ_FOREACH(share, &queue->shares, link) {
        if (share->uid == uid && strcmp(share->key, key) == 0)
            break;
        unproven += share->uid == uid && !share->is_proven;
    }
    if (!share) {
        if (unproven == MAX_UNPROVEN)
            return false;
        share = must(calloc(1, sizeof *share));
        memcpy(share->key, key, sizeof share->key);
        share->uid = uid;
        TAILQ_INIT(&share->tickets);
        TAILQ_INSERT_HEAD(&queue->shares, share, link);
    }
    share->members++;
    ticket->share = share;
    return true;
}

/* A proven share stays, since only enrolled keys have those. */
void queue_leave(struct queue *queue, struct ticket *ticket)
{
    struct share *share = ticket->share;

    queue_pull(queue, ticket);
    ticket->share = NULL;
    if (!share || --share->members > 0 || share->is_proven)
        return;
    TAILQ_REMOVE(&queue->shares, share, link);
    free(share);
}

void queue_push(struct queue *queue, struct ticket *ticket, bool at_front)
{
    if (at_front)
        TAILQ_INSERT_HEAD(&ticket->share->tickets, ticket, link);
    else
        TAILQ_INSERT_TAIL(&ticket->share->tickets, ticket, link);
    ticket->is_queued = true;
    ticket->share->queued++;
    queue->queued++;
}

void queue_pull(struct queue *queue, struct ticket *ticket)
{
    if (!ticket->is_queued)
        return;
    TAILQ_REMOVE(&ticket->share->tickets, ticket, link);
    ticket->is_queued = false;
    ticket->share->queued--;
    queue->queued--;
}

static struct share *next_share(const struct queue *queue)
{
    struct share *share, *best = NULL;

    TAILQ_FOREACH(share, &queue->shares, link)
        if (share->queued > 0 && !share->is_blocked && (!best || share->running < best->running))
            best = share;
    return best;
}

static bool serve_share(struct share *share, enum service (*serve)(void *owner))
{
    struct ticket *ticket = TAILQ_FIRST(&share->tickets);

    for (int i = 0; ticket && i < LOOK_AHEAD; i++, ticket = TAILQ_NEXT(ticket, link)) {
        enum service service = serve(ticket->owner);
        if (service != SERVICE_NOT_FOR_THIS)
            return service == SERVICE_GIVEN;
    }
    return false;
}

void queue_serve(struct queue *queue, enum service (*serve)(void *owner))
{
    struct share *share;

    if (queue->queued == 0)
        return;
    TAILQ_FOREACH(share, &queue->shares, link)
        share->is_blocked = false;
    while ((share = next_share(queue))) {
        struct ticket hold = { .share = share }; /* serving may end the share's last member */

        share->members++;
        share->is_blocked = !serve_share(share, serve);
        if (!share->is_blocked) {
            TAILQ_REMOVE(&queue->shares, share, link);
            TAILQ_INSERT_TAIL(&queue->shares, share, link);
        }
        queue_leave(queue, &hold);
    }
}

void *queue_surplus(const struct queue *queue, size_t most)
{
    struct share *share, *longest = NULL, *longest_unproven = NULL;
    size_t unproven = 0;

    if (queue->queued <= most)
        return NULL;
    TAILQ_FOREACH(share, &queue->shares, link) {
        if (!longest || share->queued > longest->queued)
            longest = share;
        if (!share->is_proven && (!longest_unproven || share->queued > longest_unproven->queued))
            longest_unproven = share;
        unproven += share->is_proven ? 0 : share->queued;
    }
    share = unproven > (most + 1) / 2 ? longest_unproven : longest;
    return share ? TAILQ_LAST(&share->tickets, tickets)->owner : NULL;
}
