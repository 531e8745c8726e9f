/* Holds a request's scope to its key's grant. Compares text only: the launcher resolves paths. */
#pragma once

#include "daemon/config/config.h"
#include "proto/messages/plan.h"

/*
 * Refuses with REASON_SCOPE_DENIED, naming the field and what the operator would have to add. Otherwise fills in the
 * limits that apply: a limit that the request leaves out is its default, or the ceiling if that is lower.
 */
int grant_check(const struct grant *grant, const struct request *request, struct limits *effective,
                struct error *error);

/* Refuses with REASON_REVOKED once the grant has expired. grant_check begins with this. */
int grant_check_expiry(const struct grant *grant, struct error *error);

/* Whether the key could ever hold that many processors at once. */
int grant_check_cpus(const struct grant *grant, uint32_t cpus, struct error *error);

/* Whether a session of that age may go on for `ttl_ms` more. */
int grant_check_life(const struct grant *grant, uint64_t age_ms, uint64_t ttl_ms, struct error *error);

/* No session outlasts its grant. */
uint64_t grant_cut_to_expiry(const struct grant *grant, uint64_t ttl_ms);

/* Whether a run admitted with `effective` limits is still allowed, after a reload. */
bool grant_still_allows(const struct grant *grant, const struct request *request, const struct limits *effective);

/* Whether the sandbox hides and protects all that the grant says it must. */
bool grant_is_imposed_on(const struct grant *grant, const struct sandbox_spec *spec);

/* The outermost granted folder that holds `path`, and the rest of the path below it. Writing implies reading. */
const struct granted_folder *grant_find_folder(const struct grant *grant, const char *path, bool write,
                                               const char **below);
