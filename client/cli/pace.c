#include "client/cli/pace.h"

#define FIRST_WINDOW 8
#define FIRST_PAUSE_US 10000
#define LONGEST_PAUSE_US 1000000
#define CALM_US 500000

struct pace pace_new(size_t most)
{
    return (struct pace){
        .window = MIN(FIRST_WINDOW, most), .step = FIRST_WINDOW, .most = most, .pause_us = FIRST_PAUSE_US
    };
}

void pace_widen(struct pace *pace)
{
    if (monotonic_us() < pace->widen_at_us)
        return;
    pace->window = MIN(pace->window + pace->step, pace->most);
    pace->step = MIN(pace->step * 2, pace->most);
}

void pace_note_busy(struct pace *pace, size_t still_held)
{
    uint64_t now = monotonic_us();

    pace->window = MAX(still_held, 1);
    pace->step = 1;
    pace->widen_at_us = now + CALM_US;
    if (still_held > 0) /* the next result makes room */
        return;
    /* The clock's low digits spread out clients that were refused together. */
    pace->send_at_us = now + pace->pause_us / 2 + now * 7919 % pace->pause_us;
    pace->pause_us = MIN(pace->pause_us * 2, LONGEST_PAUSE_US);
}

void pace_note_result(struct pace *pace)
{
    pace->pause_us = FIRST_PAUSE_US;
}
