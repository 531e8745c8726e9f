#include "launcher/controls/control.h"

int control_apply(const struct control *control, enum stage stage, struct sandbox *sandbox)
{
    sandbox->control = control->id;
    return control->apply[stage] ? control->apply[stage](sandbox) : 0;
}

int control_measure(const struct control *control, struct sandbox *sandbox)
{
    sandbox->control = control->id;
    return control->measure[sandbox->process] ? control->measure[sandbox->process](sandbox) : 0;
}
