/* A workspace that lasts as long as this process, and goes however this process ends. */
#pragma once

#include "client/cli/base/sweeper.h"
#include "proto/base/error.h"

struct scratch {
    char *holder;    /* private, so that no other user reaches the files, whatever their modes */
    char *workspace; /* inside it */
    struct sweeper sweeper;
};

#define SCRATCH_INIT ((struct scratch){ 0 })

/* Remove it also after an error. */
int scratch_create(struct scratch *scratch, struct error *error);
void scratch_remove(struct scratch *scratch);
