#include "daemon/core/admission/admit.h"

#include "daemon/config/grant.h"
#include "daemon/core/admission/copy.h"
#include "daemon/core/admission/exec_size.h"
#include "proto/messages/control.h"

#include <inttypes.h>

/* A configuration with more keys than this takes too long to read for every run to wait. */
#define QUICK_RELOAD_KEYS 200
#define COPIES_A_REQUEST 16 /* exports, and as many imports */

static int refuse_key(const char *id, struct error *error)
{
    return error_set(
        error, REASON_UNKNOWN_KEY,
        "the key %s is not enrolled; copy its .pub file into the daemon's keys folder and reload the daemon", id);
}

static bool copy_key(struct admission *admission, const char *id, struct client_key *out, uint64_t *reloads)
{
    pthread_mutex_lock(&admission->lock);
    const struct client_key *key = config_find_key(admission->config, id);
    if (key)
        *out = *key;
    *reloads = admission->reloads;
    pthread_mutex_unlock(&admission->lock);
    return key != NULL;
}

static void name_request(const struct bytes *payload, struct admitted *out)
{
    sha256_hex(payload->data, payload->size, out->digest);
    memcpy(out->id, out->digest, sizeof out->id - 1);
    out->payload_bytes = payload->size;
}

/* The payload is parsed only after its signature holds. */
static int open_envelope(struct admission *admission, struct json_object *params, struct opened *opened,
                         struct error *error)
{
    __attribute__((cleanup(envelope_clear))) struct envelope envelope = { 0 };
    struct admitted *out = &opened->admitted;
    struct client_key key;

    if (envelope_decode(params, PAYLOAD_TYPE_REQUEST, &envelope, error) < 0)
        return -1;
    opened->sought_key = true;
    if (!copy_key(admission, envelope.key_id, &key, &opened->reloads))
        return refuse_key(envelope.key_id, error);
    if (!envelope_verify(&envelope, &key.public))
        return error_set(
            error, REASON_BAD_SIGNATURE,
            "the signature does not hold; sign \"DSSEv1 <len> <payloadType> <len> <payload>\" with the key that "
            "keyid names");
    name_request(&envelope.payload, out);
    memcpy(out->principal.key_id, key.public.id, sizeof out->principal.key_id);
    memcpy(out->principal.key_name, key.name, sizeof out->principal.key_name);
    if (request_decode(envelope.payload.data, envelope.payload.size, &out->request, error) < 0)
        return -1;
    if (get_field(params, FLEET_COPY_FIELD)) {
        if (copy_derive(get_field(params, FLEET_COPY_FIELD), &envelope.payload, &out->request, error) < 0)
            return -1;
        name_request(&envelope.payload, out);
    }
    digest_add(&out->stdin_digest, out->request.task.input.data, out->request.task.input.size);
    return 0;
}

void admission_open(struct admission *admission, struct json_object *envelope, struct opened *out)
{
    *out = (struct opened){ 0 };
    out->status = open_envelope(admission, envelope, out, &out->error);
}

bool admission_is_stale(const struct admission *admission, const struct opened *opened)
{
    return opened->status < 0 && opened->sought_key && opened->reloads != admission->reloads;
}

/* What the old configuration refuses always waits, so that a key can be used as soon as the signal is sent. */
bool admission_must_wait(const struct admission *admission, const struct opened *opened)
{
    struct limits limits;
    struct error ignored;

    if (!admission->reloading || !opened->sought_key)
        return false;
    if (admission->config->key_count <= QUICK_RELOAD_KEYS || opened->status < 0)
        return true;
    const struct client_key *key = config_find_key(admission->config, opened->admitted.principal.key_id);
    return !key || grant_check(&key->grant, &opened->admitted.request, &limits, &ignored) < 0;
}

static int check_lifetime(const struct settings *settings, const struct request *request, struct error *error)
{
    int64_t now = time(NULL);

    if (request->expires_at <= now)
        return error_set(error, REASON_EXPIRED, "expires_at was %" PRId64 " s ago; sign the request again",
                         now - request->expires_at);
    if (request->issued_at > now + settings->max_skew_s)
        return error_set(error, REASON_NOT_YET_VALID,
                         "issued_at is %" PRId64
                         " s ahead of the daemon's clock; check the clock, and that times are in seconds",
                         request->issued_at - now);
    if (request->expires_at - request->issued_at > settings->max_lifetime_s)
        return error_invalid(error, "expires_at: a request may live %u s at most", settings->max_lifetime_s);
    return 0;
}

static int check_cgroup(const struct admission *admission, const struct scope *scope, struct error *error)
{
    if (!admission->no_cgroup || scope->cgroup_optional)
        return 0;
    return error_unavailable(error, control_names[CONTROL_CGROUP],
                             "this daemon runs with --no-cgroup; to accept that, say \"cgroup\": \"optional\" in the "
                             "scope (sallyport run --no-cgroup)");
}

static int check_method(const struct request *request, const char *method, struct error *error)
{
    enum action_kind kind = request->action.kind;

    if (request->pair && strcmp(method, "pair") != 0)
        return error_invalid(error, "pair: the request is one of two, which go together to the method \"pair\"");
    if (strcmp(method, "pair") == 0)
        return request->pair
                   ? 0
                   : error_invalid(error,
                                   "pair: is required but missing; give both requests the same random text there");
    if (strcmp(action_method(kind), method) == 0)
        return 0;
    if (kind == ACTION_NONE)
        return error_invalid(error, "action: is required but missing; a task goes to the method \"run\"");
    return error_invalid(error, "action: goes to the method \"%s\", not to \"%s\"", action_method(kind), method);
}

static int check_audience(const struct admission *admission, const struct request *request, struct error *error)
{
    const struct settings *settings = &admission->config->settings;
    const char *audience = state_audience(admission->state, settings);

    if (*settings->fleet && strcmp(request->audience, settings->fleet) == 0)
        return 0;
    if (copy_of(request))
        return error_set(error, REASON_WRONG_AUDIENCE,
                         "audience: an image is copied only for a request that is addressed to this daemon's fleet");
    if (strcmp(request->audience, audience) == 0)
        return 0;
    if (*settings->fleet)
        return error_set(error, REASON_WRONG_AUDIENCE,
                         "audience: this daemon's is \"%s\", and its fleet's is \"%s\", as hello says", audience,
                         settings->fleet);
    return error_set(error, REASON_WRONG_AUDIENCE, "audience: this daemon's is \"%s\", as hello says", audience);
}

/* A copy may have to be tried again. Nothing that is unsigned goes into its id, so the replay cache bounds the tries.
 */
static int number_copy(const struct admission *admission, struct admitted *out, struct error *error)
{
    for (int i = 0; i < COPIES_A_REQUEST; i++) {
        char before[SHA256_HEX_BYTES];

        memcpy(before, out->digest, sizeof before);
        sha256_hex(before, strlen(before), out->digest);
        memcpy(out->id, out->digest, sizeof out->id - 1);
        if (!replay_cache_find(admission->replay_cache, out->id))
            return 0;
    }
    return error_set(error, REASON_FORBIDDEN, "one request may %s its image %d times on a host; sign it again",
                     action_name(out->request.action.kind), COPIES_A_REQUEST);
}

int admit(const struct admission *admission, struct opened *opened, struct admitted *out, struct error *error)
{
    const struct request *request = &out->request;

    *out = opened->admitted;
    opened->admitted.request = (struct request){ 0 };
    if (opened->status < 0) {
        *error = opened->error;
        return -1;
    }
    const struct client_key *key = config_find_key(admission->config, out->principal.key_id);
    if (!key)
        return refuse_key(out->principal.key_id, error);
    if (strcmp(request->key, key->public.id) != 0)
        return error_invalid(error, "key: it must be the id of the signing key, %s", key->public.id);
    if (check_method(request, opened->method, error) < 0 || check_audience(admission, request, error) < 0 ||
        (copy_of(request) && number_copy(admission, out, error) < 0))
        return -1;
    /* Before the lifetime, so that a client that was cut off during a long run still learns what became of it. */
    if (replay_cache_find(admission->replay_cache, out->id))
        return error_set(error, REASON_REPLAYED,
                         "this request was already admitted; to run the task again, sign it with a new nonce");
    if (replay_cache_may_miss(admission->replay_cache, request->issued_at, request->expires_at))
        return error_set(error, REASON_REPLAYED,
                         "some ids are gone from the daemon's spent file, and this request is old enough to have run "
                         "before that; to run the task in any case, sign it again");
    if (check_lifetime(&admission->config->settings, request, error) < 0 ||
        copy_check_time(request, admission->config->settings.max_skew_s, error) < 0)
        return -1;
    if (admission->draining && request->action.kind != ACTION_CLOSE)
        return error_set(error, REASON_SHUTTING_DOWN,
                         "the daemon is shutting down; send the request again once it is back");
    if (grant_check(&key->grant, request, &out->limits, error) < 0 ||
        (request_kind(request) == KIND_RUN && request->action.kind == ACTION_NONE &&
         exec_size_check(request, out->limits.of[LIMIT_STACK_BYTES], error) < 0))
        return -1;
    if (request->action.kind != ACTION_NONE || request->session)
        return 0;
    return check_cgroup(admission, &request->scope, error);
}
