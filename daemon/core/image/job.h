/* An import, an export or a snapshot: a run of the daemon's own program, and the image that comes of it. */
#pragma once

#include "daemon/core/admission/copy.h"
#include "daemon/core/command/command.h"
#include "daemon/core/image/lease.h"

struct image_job {
    struct lease *lease; /* of the image to export, or the one that the session started from */
    struct owner *owner;
    struct json_object *settings; /* a snapshot's, or an export's */
    uint32_t draft;
    bool skips_queue;    /* an image is copied because its host is full, so one such export at a time needs no place */
    struct copy_end end; /* of a copy's import; zero until its eof has come */
    struct task task;
    const char *args[4];
    char max_bytes[24];
};

/*
 * Gives the request the argv by which it goes on record. For a snapshot, `session` is that session's scope, and the
 * lease already holds its image.
 */
struct image_job *image_job_new(struct lease *lease, struct admitted *admitted, const struct scope *session,
                                struct error *error);
void image_job_free(struct image_job *job);

bool image_job_may_start(const struct image_job *job, const struct command *command);

/* Fills in the spec, and has the command run the program. */
int image_job_start(struct image_job *job, struct command *command, struct sandbox_spec *spec, struct error *error);

/* Keeps what the program made, and adds `image` or `failure` to the result. */
void image_job_finish(struct image_job *job, struct command *command, struct json_object *result);
