/* From a scope that its grant allows to the shape of its sandbox. */
#pragma once

#include "daemon/config/config.h"
#include "proto/messages/plan.h"

/* Fills in only the first shape_size() bytes. */
int shape_from_scope(const struct scope *scope, const struct grant *grant, struct shape *shape, struct error *error);
