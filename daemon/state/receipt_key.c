#include "daemon/state/receipt_key.h"

#include "daemon/common/files.h"
#include "daemon/common/log.h"
#include "proto/base/locations.h"
#include "proto/wire/receipt.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>

static int make_key(int state, const char *path, struct private_key *out, struct error *error)
{
    char pem[KEY_PEM_BYTES];

    private_key_generate(out);
    private_key_to_pem(out, pem);
    int status = file_replace(state, RECEIPT_PRIVATE_KEY, 0600, pem);
    sodium_memzero(pem, sizeof pem);
    return status < 0 ? error_invalid(error, "cannot write %s: %s", path, strerror(errno)) : 0;
}

/* Another key's public half is set aside, since old receipts need it. */
static void publish(int state, const char *state_dir, const struct public_key *key)
{
    auto_free char *path = path_join(state_dir, RECEIPT_PUBLIC_KEY);
    char pem[KEY_PEM_BYTES], aside[64];
    struct public_key found;
    struct error error;

    if (public_key_load(path, &found, &error) == 0) {
        if (strcmp(found.id, key->id) == 0)
            return;
        (void)snprintf(aside, sizeof aside, "receipt-%.16s.pub", found.id);
        if (renameat(state, RECEIPT_PUBLIC_KEY, state, aside) == 0)
            log_line("%s belonged to another key, and is now %s", path, aside);
    }
    public_key_to_pem(key, pem);
    if (file_replace(state, RECEIPT_PUBLIC_KEY, 0644, pem) < 0)
        log_line("cannot write %s: %s", path, strerror(errno));
}

int receipt_key_open(int state, const char *state_dir, struct private_key *out, struct error *error)
{
    auto_free char *path = path_join(state_dir, RECEIPT_PRIVATE_KEY);

    if (faccessat(state, RECEIPT_PRIVATE_KEY, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT) {
        if (make_key(state, path, out, error) < 0)
            return -1;
    } else if (private_key_load(path, out, error) < 0) {
        return error_prefix(error, "the receipt key is unusable (restore it, or remove it to have a new one made)");
    }
    publish(state, state_dir, &out->public);
    return 0;
}
