/*
 * A request that names an image is the authority to bring that image to the host that will run it. Nobody in between
 * holds the key, so the export and the import are derived from the request's own envelope.
 */
#pragma once

#include "proto/wire/digest.h"
#include "proto/wire/request.h"

/* What the agent has found in the export's receipt. It says so with the import's eof. */
struct copy_end {
    char sha256[SHA256_HEX_BYTES]; /* of the archive */
    bool is_trusted;               /* a host in --host-keys signed it, so the image's digest is more than a claim */
};

/* Replaces `payload` with that of the export or import that `copy` asks for, and `request` with its decoded form. */
int copy_derive(struct json_object *copy, struct bytes *payload, struct request *request, struct error *error);

/* What `copy` was, if the request was derived. It also has `of`, the signed request's id, and `by_digest`. */
struct json_object *copy_of(const struct request *request);

/* Of a fleet's images with one name the latest counts, so one from the future could never be replaced. */
int copy_check_time(const struct request *request, uint32_t max_skew_s, struct error *error);

/* From the params of a `stdin` call for that request. If they have none, `out` is left alone. */
int copy_read_end(const struct request *request, struct json_object *params, struct copy_end *out, struct error *error);
