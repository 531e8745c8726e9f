/*
 * How many runs to keep at the daemon. Only operators may ask for its capacity, so we find it: the window widens each
 * time the daemon has taken a whole one, and BUSY narrows it to what the daemon holds of ours.
 */
#pragma once

#include "proto/base/util.h"

struct throttle {
    size_t window, step, most;
    uint64_t pause_us;
    uint64_t send_at_us, widen_at_us; /* neither happens earlier */
};

struct throttle throttle_new(size_t most);
void throttle_widen(struct throttle *throttle);
void throttle_note_busy(struct throttle *throttle, size_t still_held);
void throttle_note_result(struct throttle *throttle);
