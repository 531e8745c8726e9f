/* The daemon's own folders and socket, which no sandbox may see. */
#pragma once

#include "daemon/common/options.h"
#include "proto/base/error.h"
#include "proto/messages/plan.h"

struct guard {
    struct guarded inodes;
    bool in_system; /* some of them lie in /usr, which every sandbox sees */
};

/* At start and at each reload, since an operator may have replaced them. An error changes nothing. */
int guard_survey(struct guard *guard, const struct options *options, struct error *error);
