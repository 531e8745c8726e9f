/* Host ids for sandboxes and proxies, each held by one of them at a time. */
#pragma once

#include "proto/base/util.h"

/* Tries the `count` ids from `first`, beginning `offset` in. The id is held until the returned descriptor is closed. */
int id_claim(uint32_t first, uint32_t count, uint64_t offset, uid_t *id);
