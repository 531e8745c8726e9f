#include "daemon/core/audit/sealer.h"

#include "daemon/common/files.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>

#define BATCH_US 200000
#define RETRY_US 1000000

struct batch {
    struct seal seal;
    uint64_t max_bytes;
};

struct sealer {
    pthread_t thread;
    int folder, spent_fd;
    const struct private_key *key;
    struct seal sealed; /* the thread's own */
    atomic_int failure;

    pthread_mutex_t lock; /* over what follows, and never held across a wait for the disk */
    pthread_cond_t changed;
    struct batch batch;
    bool pending, urgent, stopping;
};

int seal_store(int folder, const struct seal *seal, const struct private_key *key)
{
    struct json_object *envelope = seal_sign(seal, key);
    int status = file_replace(folder, SEAL_NAME, 0600, json_text(envelope, NULL));
    int saved = errno;

    json_object_put(envelope);
    errno = saved;
    return status;
}

size_t segments_surplus(int folder, const struct segment_list *list, uint64_t current, uint64_t max_bytes)
{
    uint64_t total = 2 * (max_bytes / SEGMENTS_IN_LOG);

    for (size_t count = list->count; count > 0; count--) {
        char name[SEGMENT_NAME_BYTES];
        struct stat status;
        segment_name(list->numbers[count - 1], name);
        if (list->numbers[count - 1] < current && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            total += (uint64_t)status.st_size;
        if (total > max_bytes)
            return count;
    }
    return 0;
}

static int sync_file(struct sealer *sealer, int fd)
{
    if (fdatasync(fd) == 0)
        return 0;
    sealer->failure = errno;
    return -1;
}

static int sync_unsealed(struct sealer *sealer, const uint64_t *numbers, size_t count, const struct batch *batch)
{
    if (sync_file(sealer, sealer->spent_fd) < 0)
        return -1;
    for (size_t i = 0; i < count && numbers[i] <= batch->seal.place.segment; i++) {
        if (numbers[i] < sealer->sealed.place.segment)
            continue;
        auto_fd int fd = segment_open(sealer->folder, numbers[i], O_RDONLY);
        if (fd < 0 ? errno == EMFILE || errno == ENFILE : sync_file(sealer, fd) < 0)
            return -1;
    }
    sealer->failure = 0;
    return batch->seal.place.segment == sealer->sealed.place.segment ? 0 : fsync(sealer->folder);
}

/* Segments go only once the seal no longer names them, unless there is no room for the seal until they do. */
static int seal_batch(struct sealer *sealer, const struct batch *batch)
{
    auto_segment_list struct segment_list list;
    struct seal seal = batch->seal;

    seal.first_seq = MAX(seal.first_seq, sealer->sealed.first_seq);
    if (segment_list_read(sealer->folder, &list) < 0)
        return -1;
    size_t surplus = segments_surplus(sealer->folder, &list, seal.place.segment, batch->max_bytes);
    if (surplus > 0)
        seal.first_seq = MAX(seal.first_seq, surplus < list.count ? list.numbers[surplus] : seal.place.segment);
    if (sync_unsealed(sealer, list.numbers + surplus, list.count - surplus, batch) < 0)
        return -1;
    int status = seal_store(sealer->folder, &seal, sealer->key);
    if (status < 0 && errno != ENOSPC && errno != EDQUOT)
        return -1;
    for (size_t i = 0; i < surplus; i++) {
        char name[SEGMENT_NAME_BYTES];
        segment_name(list.numbers[i], name);
        unlinkat(sealer->folder, name, 0);
    }
    sealer->sealed = seal;
    return status;
}

static void wait_for_batch(struct sealer *sealer, uint64_t delay_us)
{
    while (!sealer->pending && !sealer->stopping)
        pthread_cond_wait(&sealer->changed, &sealer->lock);

    uint64_t until_us = monotonic_us() + delay_us;
    struct timespec until = { (time_t)(until_us / 1000000), (long)(until_us % 1000000 * 1000) };
    while (!sealer->urgent && !sealer->stopping &&
           pthread_cond_clockwait(&sealer->changed, &sealer->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
}

static void *work(void *context)
{
    struct sealer *sealer = context;

    for (bool failed = false, last = false; !last;) {
        pthread_mutex_lock(&sealer->lock);
        sealer->pending |= failed;
        wait_for_batch(sealer, failed ? RETRY_US : BATCH_US);
        struct batch batch = sealer->batch;
        bool pending = sealer->pending;
        last = sealer->stopping;
        sealer->pending = sealer->urgent = false;
        pthread_mutex_unlock(&sealer->lock);
        failed = pending && seal_batch(sealer, &batch) < 0;
    }
    return NULL;
}

struct sealer *sealer_start(int folder, int spent_fd, const struct private_key *key, const struct seal *sealed)
{
    struct sealer *sealer = must(calloc(1, sizeof *sealer));
    sigset_t all, before;

    sealer->folder = folder;
    sealer->spent_fd = spent_fd;
    sealer->key = key;
    sealer->sealed = *sealed;
    pthread_mutex_init(&sealer->lock, NULL);
    pthread_cond_init(&sealer->changed, NULL);

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = pthread_create(&sealer->thread, NULL, work, sealer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (status == 0)
        return sealer;
    free(sealer);
    errno = status;
    return NULL;
}

void sealer_stop(struct sealer *sealer)
{
    pthread_mutex_lock(&sealer->lock);
    sealer->stopping = true;
    pthread_mutex_unlock(&sealer->lock);
    pthread_cond_signal(&sealer->changed);
    pthread_join(sealer->thread, NULL);
    free(sealer);
}

void sealer_note(struct sealer *sealer, const struct seal *seal, uint64_t max_bytes)
{
    bool rotated = seal->place.offset == 0 && seal->place.segment > 1;

    pthread_mutex_lock(&sealer->lock);
    bool wake = !sealer->pending || rotated;
    sealer->batch = (struct batch){ *seal, max_bytes };
    sealer->pending = true;
    sealer->urgent |= rotated;
    pthread_mutex_unlock(&sealer->lock);
    if (wake)
        pthread_cond_signal(&sealer->changed);
}

int sealer_failure(struct sealer *sealer)
{
    return sealer->failure;
}
