/* Moves lines from the input to the daemon and answers to the output, reading no further ahead than there is room. */
#pragma once

#include "client/cli/batch/earlier.h"
#include "client/cli/batch/progress.h"
#include "client/cli/runs/client.h"

struct batch {
    int input, output;
    const char *input_label;
    size_t jobs;
    struct json_object *defaults, *granted;
    struct earlier earlier;
    struct progress progress;
};

/* If the input is a file, counts its requests and checks them against the earlier output, before any runs. */
int batch_survey(struct batch *batch, struct error *error);

/* Returns the exit status. */
int batch_run(struct batch *batch, struct client *client);
