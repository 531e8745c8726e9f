/* One program in the foreground, from its flags to our exit status. `run`, `exec` and `session attach` share it. */
#pragma once

#include "client/cli/evidence/receipt_file.h"
#include "client/cli/results/save.h"
#include "client/cli/runs/attached.h"

struct foreground {
    bool json, no_stdin, terminal;
    const char *out, *receipt;
    const char *program;
    struct json_object *request;    /* NULL in a session, whose scope is not known here */
    struct destination destination; /* its fd is -1 when no files are to be saved */
    struct receipt_file receipt_file;
};

#define FOREGROUND_INIT ((struct foreground){ .destination.fd = -1 })
#define auto_foreground __attribute__((cleanup(foreground_clear)))

/* Their target is the foreground. */
extern const struct flag foreground_flags[];

void foreground_clear(struct foreground *run);

/* Completes the request with `argv`, and carries it out. Returns the exit status. */
int foreground_run(const struct command *command, struct foreground *run, struct client *client,
                   struct json_object *request, char *const *argv);

/* The last step of that, for a request that is signed already. */
int foreground_carry_out(struct foreground *run, struct client *client, const struct signed_request *request,
                         const struct attachment *attachment);
