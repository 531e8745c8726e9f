#include "fleet/net/bucket.h"

#include "client/cli/print/terminal.h"
#include "fleet/wire/claim_record.h"

#include <stdio.h>

#define PATIENCE_MS 30000 /* a cluster that has just started is still choosing its leader */
#define ASK_TIMEOUT_MS 2000
#define PAUSE_MS 250
#define REPLICAS 3
#define DUPLICATE_WINDOW_S 30
#define VALUE_MAX_BYTES 1024
#define NS_A_SECOND 1000000000LL

struct exchange {
    bool is_over;
    int code;
    struct json_object **answer;
    struct error *error;
};

static void on_answer(void *context, const struct text *answer)
{
    struct exchange *exchange = context;

    exchange->is_over = true;
    if (!answer)
        exchange->code =
            error_invalid(exchange->error, "JetStream does not answer; it must be on, most of a cluster's servers must "
                                           "be up, and the credentials must allow its subjects");
    else if (answer->size == 0)
        exchange->code = JETSTREAM_NOT_ENABLED;
    else
        exchange->code = jetstream_read(*answer, exchange->answer, exchange->error);
}

static int ask(struct bus *bus, const char *verb, const char *body, struct json_object **answer, struct error *error)
{
    struct exchange exchange = { .answer = answer, .error = error };
    char subject[SUBJECT_BYTES];

    (void)snprintf(subject, sizeof subject, "$JS.API.STREAM.%s.KV_" BUCKET_PREFIX "%s", verb, bus_fleet(bus));
    bus_ask(bus, subject, NULL, text_of(body), ASK_TIMEOUT_MS, on_answer, &exchange);
    while (!exchange.is_over)
        event_base_loop(bus_base(bus), EVLOOP_ONCE);
    return exchange.code;
}

static int create_with(struct bus *bus, int replicas, struct json_object **answer, struct error *error)
{
    auto_json struct json_object *config = must(json_object_new_object());
    char text[SUBJECT_BYTES];

    (void)snprintf(text, sizeof text, "KV_" BUCKET_PREFIX "%s", bus_fleet(bus));
    put_string(config, "name", text);
    (void)snprintf(text, sizeof text, "$KV." BUCKET_PREFIX "%s.>", bus_fleet(bus));
    append_string(put_array(config, "subjects"), text);
    put_string(config, "storage", "file");
    put_string(config, "discard", "new"); /* a full store must refuse claims, and not forget them */
    put_integer(config, "num_replicas", replicas);
    put_integer(config, "max_msgs_per_subject", 1);
    put_integer(config, "max_msg_size", VALUE_MAX_BYTES);
    put_integer(config, "max_age", CLAIM_LIFE_S * NS_A_SECOND);
    put_integer(config, "duplicate_window", DUPLICATE_WINDOW_S * NS_A_SECOND);
    put_bool(config, "deny_delete", true);
    put_bool(config, "deny_purge", true);
    return ask(bus, "CREATE", json_text(config, NULL), answer, error);
}

/* The operator may have made it. */
static int check_config(struct bus *bus, struct json_object *config, struct error *error)
{
    int64_t age_s = get_integer(config, "max_age") / NS_A_SECOND;
    bool is_bounded = get_integer(config, "max_bytes") > 0 || get_integer(config, "max_msgs") > 0;

    if ((age_s > 0 && age_s < CLAIM_LIFE_S) || (is_bounded && strcmp(get_string(config, "discard") ?: "", "new") != 0))
        return error_invalid(error,
                             "the bucket " BUCKET_PREFIX "%s would forget claims too soon; it must keep them for %d s, "
                             "and discard new ones when it is full",
                             bus_fleet(bus), CLAIM_LIFE_S);
    return 0;
}

int bucket_prepare(struct bus *bus, bool create, struct error *error)
{
    uint64_t deadline_us = monotonic_us() + PATIENCE_MS * US_A_MS;

    for (bool has_said = false;; has_said = true) {
        auto_json struct json_object *answer = NULL;
        int code = ask(bus, "INFO", "", &answer, error);

        if (code == JETSTREAM_NO_STREAM && !create)
            return 0;
        if (code == JETSTREAM_NO_STREAM &&
            (code = create_with(bus, REPLICAS, &answer, error)) == JETSTREAM_NOT_CLUSTERED)
            code = create_with(bus, 1, &answer, error);
        if (code == 0)
            return check_config(bus, get_field(answer, "config"), error);
        if (code == JETSTREAM_NOT_ENABLED || code == JETSTREAM_NOT_FOR_ACCOUNT)
            return error_invalid(error, "the NATS server has no JetStream for this account, and the fleet keeps its "
                                        "claims there; start it with `nats-server -js`");
        if (bus_has_failed(bus, error))
            return -1;
        if (monotonic_us() > deadline_us)
            return error_prefix(error, "cannot use the bucket " BUCKET_PREFIX "%s", bus_fleet(bus));
        if (!has_said)
            say("waiting for the bucket " BUCKET_PREFIX "%s: %s", bus_fleet(bus), error->message);
        usleep(PAUSE_MS * US_A_MS);
    }
}
