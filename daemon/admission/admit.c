#include "daemon/admission/admit.h"

#include "daemon/admission/ledger.h"
#include "daemon/config/grant.h"

#include <inttypes.h>

/* The payload is parsed only after its signature holds. */
static const struct client_key *open_envelope(const struct config *config, struct json_object *params,
                                              struct admitted *out, struct error *error)
{
    __attribute__((cleanup(envelope_clear))) struct envelope envelope = { 0 };

    if (envelope_decode(params, PAYLOAD_TYPE_REQUEST, &envelope, error) < 0)
        return NULL;
    const struct client_key *key = config_find_key(config, envelope.key_id);
    if (!key) {
        error_set(error, REASON_UNKNOWN_KEY,
                  "the key %s is not enrolled; copy its .pub file into the daemon's keys folder and reload the daemon",
                  envelope.key_id);
        return NULL;
    }
    if (!envelope_verify(&envelope, &key->public)) {
        error_set(error, REASON_BAD_SIGNATURE,
                  "the signature does not hold; sign \"DSSEv1 <len> <payloadType> <len> <payload>\" with the key that "
                  "keyid names");
        return NULL;
    }
    sha256_hex(envelope.payload.data, envelope.payload.size, out->digest);
    memcpy(out->id, out->digest, sizeof out->id - 1);
    memcpy(out->key_id, key->public.id, sizeof out->key_id);
    memcpy(out->key_name, key->name, sizeof out->key_name);
    out->payload_bytes = envelope.payload.size;
    return request_decode(envelope.payload.data, envelope.payload.size, &out->request, error) < 0 ? NULL : key;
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

static int unavailable(struct error *error, enum control_id control, const char *message)
{
    error_set(error, REASON_ENFORCEMENT_UNAVAILABLE, "%s: %s", control_names[control], message);
    error->control = control_names[control];
    return -1;
}

static int check_host(const struct daemon *daemon, const struct scope *scope, struct error *error)
{
    if (daemon->options.no_cgroup && !scope->cgroup_optional)
        return unavailable(error, CONTROL_CGROUP,
                           "this daemon runs with --no-cgroup; to accept that, say \"cgroup\": \"optional\" in the "
                           "scope (sallyport run --no-cgroup)");
    if (!daemon->options.no_cgroup && daemon->host.cgroups.place.version == 0) {
        *error = daemon->host.cgroups.trouble;
        return -1;
    }
    if (daemon->host.system_holds_private && !scope->root)
        return unavailable(
            error, CONTROL_ROOT,
            "the daemon's keys, state or socket lie in /usr, which every sandbox sees; move them elsewhere");
    return 0;
}

int admit(const struct daemon *daemon, struct json_object *params, struct admitted *out, struct error *error)
{
    const struct request *request = &out->request;
    const struct client_key *key = open_envelope(daemon->config, params, out, error);

    if (!key)
        return -1;
    if (strcmp(request->key, key->public.id) != 0)
        return error_invalid(error, "key: it must be the id of the signing key, %s", key->public.id);
    if (strcmp(request->audience, daemon_audience(daemon)) != 0)
        return error_set(error, REASON_WRONG_AUDIENCE, "audience: this daemon's is \"%s\", as hello says",
                         daemon_audience(daemon));
    /* Before the lifetime, so that a client that lost its connection during a long run still learns what became of it.
     */
    if (ledger_find(daemon->ledger, out->id))
        return error_set(error, REASON_REPLAYED,
                         "this request was already admitted; to run the task again, sign it with a new nonce");
    if (check_lifetime(&daemon->config->settings, request, error) < 0)
        return -1;
    if (daemon->draining)
        return error_set(error, REASON_SHUTTING_DOWN,
                         "the daemon is shutting down; send the request again once it is back");
    return grant_check(&key->grant, request, &out->limits, error) < 0 ? -1 : check_host(daemon, &request->scope, error);
}
