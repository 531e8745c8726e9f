/*
 * The daemon keeps a copy only if its eof comes with the SHA-256 of all that it has read. We add that only if it is
 * what another host's receipt gives for the export of this very image.
 */
#pragma once

#include "fleet/wire/call.h"

struct copy_check {
    struct json_object *copy; /* NULL unless the call imports a copy */
    struct digest archive;
};

/*
 * Takes the params of a `stdin` call, and leaves them as the daemon knows them. The last call also has the export's
 * `receipt` and `receipt_key`. With `host_keys`, a folder, that key is ignored for those in the folder.
 */
int copy_check_stdin(struct copy_check *check, const struct signed_part *request, const char *host_keys,
                     struct json_object *params, struct error *error);
