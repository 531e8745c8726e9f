#include "proxy/stats.h"

#include <stdatomic.h>

static struct traffic *find_or_add(struct stats_list *list, const struct stats_entry *wanted)
{
    for (uint64_t i = 0; i < list->count; i++) {
        struct stats_entry *entry = &list->entries[i];
        if (entry->ruling == wanted->ruling && entry->secret == wanted->secret &&
            destination_equals(&entry->destination, &wanted->destination) &&
            memcmp(&entry->refused, &wanted->refused, sizeof entry->refused) == 0)
            return &entry->traffic;
    }
    if (list->count == STATS_MAX_ENTRIES)
        return &list->unlisted;
    list->entries[list->count] = *wanted;
    atomic_signal_fence(memory_order_seq_cst); /* a kill must not leave half an entry in the list */
    return &list->entries[list->count++].traffic;
}

struct traffic *stats_count(struct proxy_stats *stats, const struct destination *destination, enum ruling ruling,
                            const struct address *refused)
{
    struct stats_entry wanted = { .destination = *destination, .ruling = (uint16_t)ruling };

    if (refused)
        wanted.refused = *refused;
    struct traffic *traffic = find_or_add(ruling == RULING_ALLOWED ? &stats->allowed : &stats->denied, &wanted);
    traffic->count++;
    return traffic;
}

void stats_count_secret(struct proxy_stats *stats, const struct destination *destination, size_t secret, bool is_sent)
{
    const struct stats_entry wanted = { .destination = *destination,
                                        .ruling = is_sent ? RULING_ALLOWED : RULING_SECRET,
                                        .secret = (uint16_t)(secret + 1) };

    find_or_add(is_sent ? &stats->secrets : &stats->denied, &wanted)->count++;
}
