/* Where `run --receipt` saves a receipt, its request and, for a private daemon, the only key that can check it. */
#pragma once

#include "proto/json/json.h"

#define REQUEST_FILE_ENDING ".request"

struct reserved_file {
    char *path; /* NULL if it is not in use */
    int fd;
    bool is_placeholder; /* we made the file, and it is still empty */
};

struct receipt_file {
    struct reserved_file receipt, request, key;
    const char *payload, *key_pem;
};

/* Call it before the run. Both texts are borrowed. `key_pem` is NULL if the key need not be saved. */
int receipt_file_open(struct receipt_file *file, const char *path, const char *payload, const char *key_pem,
                      struct error *error);

/* Says why, if it fails. `receipt` may be NULL. */
bool receipt_file_save(struct receipt_file *file, struct json_object *receipt);

/* Also for a zeroed one. */
void receipt_file_close(struct receipt_file *file);
