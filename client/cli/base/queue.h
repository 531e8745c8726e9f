/* Bytes that are added at one end and taken from the other. A zeroed one is empty; free `data` when done. */
#pragma once

#include "proto/base/util.h"

struct queue {
    char *data;
    size_t start, end, capacity;
};

/* Returns room for `size` more bytes at the end. */
char *queue_reserve(struct queue *queue, size_t size);
void queue_add(struct queue *queue, const char *text);

static inline size_t queue_size(const struct queue *queue)
{
    return queue->end - queue->start;
}
