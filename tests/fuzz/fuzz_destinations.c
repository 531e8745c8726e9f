/* Everything but HTTP that names a host: rules, SOCKS, TLS, and the stats that the daemon takes from a proxy. */
#include "tests/fuzz/fuzz.h"

#include "daemon/core/sandbox/traffic.h"
#include "proxy/parse/address_class.h"
#include "proxy/parse/socks.h"
#include "proxy/parse/tls.h"

static void fuzz_rule(const uint8_t *data, size_t size)
{
    auto_free char *text = text_copy(data, size);
    char spelled[DESTINATION_TEXT_BYTES];
    struct destination rule, again;

    if (rule_parse(text, &rule))
        return;
    REQUIRE(!rule_parse(destination_text(&rule, spelled), &again) && destination_equals(&rule, &again));
    REQUIRE(destination_is_valid(&rule) == (rule.kind == HOST_NAME || rule.kind == HOST_ADDRESS));
    REQUIRE(address_classify(&rule.address) < ADDRESS_OWN);
}

static void fuzz_socks(const uint8_t *data, size_t size)
{
    uint8_t reply[SOCKS_REPLY_MAX_BYTES];
    struct destination target;
    enum socks_code refusal;

    REQUIRE(socks_parse_greeting(data, size) <= (ssize_t)size);
    ssize_t taken = socks_parse_request(data, size, &target, &refusal);
    if (taken > 0)
        REQUIRE(taken <= (ssize_t)size && destination_is_valid(&target) &&
                socks_write_reply(SOCKS_NOT_ALLOWED, &target, reply) <= sizeof reply);
}

struct sighting {
    size_t passed, names;
};

static struct sighting watch_tunnel(const uint8_t *data, size_t size, size_t segment)
{
    struct sighting seen = { 0 };
    struct tls_watch watch = { 0 };
    struct tls_name name;

    for (size_t arrived = 0;;) {
        ssize_t taken = tls_scan(&watch, data + seen.passed, arrived - seen.passed, 443, &name);
        if (taken < 0 || (taken == 0 && arrived == size))
            return seen;
        if (taken == 0)
            arrived = MIN(size, arrived + segment);
        seen.passed += (size_t)taken;
        seen.names += name.given;
        REQUIRE(seen.passed <= arrived && (!name.given || destination_is_valid(&name.host)));
    }
}

/* No way of cutting the stream gets more through, or hides a name. */
static void fuzz_tls(const uint8_t *data, size_t size)
{
    struct sighting whole = watch_tunnel(data, size, size), cut = watch_tunnel(data, size, size % 7 + 1);

    REQUIRE(whole.passed == cut.passed && whole.names == cut.names);
}

static void fuzz_stats(const uint8_t *data, size_t size)
{
    static struct proxy_stats stats;
    auto_json struct json_object *network = must(json_object_new_object());

    memcpy(&stats, data, MIN(size, sizeof stats));
    stats_into_result(&stats, &(struct scope){ .secret_count = 1, .secrets = &(struct secret_use){ "A" } }, network,
                      put_array(network, "denied"));
    REQUIRE(get_length(get_field(network, "destinations")) <= 2UL * STATS_MAX_ENTRIES);
    require_round_trip(network);
    memset(&stats, 0, MIN(size, sizeof stats));
}

/* The first byte chooses the parser. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const parsers[])(const uint8_t *, size_t) = { fuzz_rule, fuzz_socks, fuzz_tls, fuzz_stats };

    if (size > 0)
        parsers[data[0] % COUNT(parsers)](data + 1, size - 1);
    return 0;
}
