/* The order of the controls, which holds within every stage and for the measurements. */
#pragma once

#include "launcher/controls/control.h"

extern const struct control *const controls[CONTROL_COUNT];

/* That step of every control, in order. A failure is reported and ends the process. */
void controls_apply(struct sandbox *sandbox, enum stage stage);
void controls_preopen(const struct sandbox *sandbox);
void controls_measure(struct sandbox *sandbox);
