/* Which keys a reload adds, removes and changes. */
#pragma once

#include "daemon/config/config.h"

/* An object of three arrays of names: keys_added, keys_removed and keys_changed. A key is known by its bytes. */
struct json_object *key_changes(const struct config *older, const struct config *newer);
