#include "client/cli/runs/throttle.h"

#define FIRST_WINDOW 8
#define FIRST_PAUSE_US 10000
#define LONGEST_PAUSE_US 1000000
#define CALM_US 500000

struct throttle throttle_new(size_t most)
{
    return (struct throttle){
        .window = MIN(FIRST_WINDOW, most), .step = FIRST_WINDOW, .most = most, .pause_us = FIRST_PAUSE_US
    };
}

void throttle_widen(struct throttle *throttle)
{
    if (monotonic_us() < throttle->widen_at_us)
        return;
    throttle->window = MIN(throttle->window + throttle->step, throttle->most);
    throttle->step = MIN(throttle->step * 2, throttle->most);
}

void throttle_note_busy(struct throttle *throttle, size_t still_held)
{
    uint64_t now = monotonic_us();

    throttle->window = MAX(still_held, 1);
    throttle->step = 1;
    throttle->widen_at_us = now + CALM_US;
    if (still_held > 0) /* the next result makes room */
        return;
    /* The clock's low digits spread out clients that were refused together. */
    throttle->send_at_us = now + throttle->pause_us / 2 + now * 7919 % throttle->pause_us;
    throttle->pause_us = MIN(throttle->pause_us * 2, LONGEST_PAUSE_US);
}

void throttle_note_result(struct throttle *throttle)
{
    throttle->pause_us = FIRST_PAUSE_US;
}
