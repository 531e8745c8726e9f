/* Small things that every part of the program needs of the event loop. */
#pragma once

#include "proto/base/events.h"

#include <sodium.h>

#define US_A_MS 1000ULL

static inline struct event *timer_every(struct event_base *base, uint64_t ms, event_callback_fn callback, void *context)
{
    struct event *timer = must(event_new(base, -1, EV_PERSIST, callback, context));

    timer_start(timer, ms);
    return timer;
}

static inline struct event *signal_watch(struct event_base *base, int number, event_callback_fn callback, void *context)
{
    struct event *watch = must(evsignal_new(base, number, callback, context));

    event_add(watch, NULL);
    return watch;
}

/* For freeing something whose own callback may be among our callers. */
static inline void call_later(struct event_base *base, event_callback_fn callback, void *context)
{
    if (event_base_once(base, -1, EV_TIMEOUT, callback, context, NULL) < 0)
        abort();
}

/* Above 0, and an integer to JSON. */
static inline uint64_t random_name(void)
{
    uint64_t number;

    randombytes_buf(&number, sizeof number);
    return number >> 1 | 1;
}

/* For tsearch, of things that begin with their number. */
static inline int by_number(const void *left, const void *right)
{
    uint64_t one = *(const uint64_t *)left, other = *(const uint64_t *)right;

    return (one > other) - (one < other);
}
