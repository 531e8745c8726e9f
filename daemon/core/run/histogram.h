/* Durations, counted in the buckets that the metrics show. */
#pragma once

#include "proto/base/util.h"

static const uint64_t histogram_bounds_us[] = { 250, 500, 1000, 2500, 5000, 10000, 25000, 100000, 1000000, 10000000 };

struct histogram {
    uint64_t at_most[COUNT(histogram_bounds_us)];
    uint64_t count, sum_us;
};

static inline void histogram_add(struct histogram *histogram, uint64_t us)
{
    for (size_t i = 0; i < COUNT(histogram_bounds_us); i++)
        histogram->at_most[i] += us <= histogram_bounds_us[i];
    histogram->count++;
    histogram->sum_us += us;
}
