#include "client/cli/base/queue.h"

char *queue_reserve(struct queue *queue, size_t size)
{
    if (queue->start > 0 && (queue->start == queue->end || queue->capacity - queue->end < size)) {
        memmove(queue->data, queue->data + queue->start, queue->end - queue->start);
        queue->end -= queue->start;
        queue->start = 0;
    }
    if (!queue->data || queue->capacity - queue->end < size) {
        queue->capacity = MAX(MAX(queue->capacity * 2, queue->end + size), 4 * KIB);
        queue->data = must(realloc(queue->data, queue->capacity));
    }
    return queue->data + queue->end;
}

void queue_add(struct queue *queue, const char *text)
{
    size_t size = strlen(text);

    memcpy(queue_reserve(queue, size + 1), text, size + 1);
    queue->end += size;
}
