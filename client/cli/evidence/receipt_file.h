/* Where `run --receipt` saves a receipt and, for a private daemon, the only key that can check it. */
#pragma once

#include "proto/json/json.h"

struct reserved_file {
    char *path; /* NULL if it is not in use */
    int fd;
    bool is_placeholder; /* we made the file, and it is still empty */
};

struct receipt_file {
    struct reserved_file receipt, key;
    const char *key_pem;
};

/* Call it before the run. `key_pem` is borrowed, and NULL if the key need not be saved. */
int receipt_file_open(struct receipt_file *file, const char *path, const char *key_pem, struct error *error);

/* Says why, if it fails. `receipt` may be NULL. */
bool receipt_file_save(struct receipt_file *file, struct json_object *receipt);

/* Also for a zeroed one. */
void receipt_file_close(struct receipt_file *file);
