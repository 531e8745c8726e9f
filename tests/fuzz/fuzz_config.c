/* What an operator writes: a file's encoding, settings, grants, durations and sizes. */
#include "tests/fuzz/fuzz.h"

#include "daemon/config/grant.h"
#include "daemon/config/parse.h"
#include "proto/base/text.h"
#include "proto/messages/plan.h"

#include <inttypes.h>
#include <stdio.h>

static void check_units(const char *text)
{
    struct error error = { 0 };
    uint64_t amount = 0, again = 0;
    char spelled[32];

    if (accepted(duration_parse(text, 1000, &amount, &error), &error)) {
        (void)snprintf(spelled, sizeof spelled, "%" PRIu64 "ms", amount);
        REQUIRE(amount <= INT64_MAX && duration_parse(spelled, 1000, &again, &error) == 0 && again == amount);
    }
    if (accepted(size_parse(text, &amount, &error), &error)) {
        (void)snprintf(spelled, sizeof spelled, "%" PRIu64, amount);
        REQUIRE(amount <= INT64_MAX && size_parse(spelled, &again, &error) == 0 && again == amount);
        REQUIRE(amount >= strtoull(text, NULL, 10)); /* nothing wrapped round */
    }
}

static void check_settings(struct json_object *json)
{
    static struct plan plan = { .type = MESSAGE_PLAN, .version = PLAN_VERSION, .cores = 1 };
    __attribute__((cleanup(settings_clear))) struct settings settings = { 0 };
    struct error error = { 0 };

    if (!accepted(settings_from_json(json, &settings, &error), &error))
        return;
    REQUIRE(settings.max_running > 0 && settings.max_connections > 0 && settings.max_lifetime_s > 0);
    REQUIRE(settings.max_buffered_bytes > MESSAGE_MAX_BYTES && settings.uid_count > 0);
    REQUIRE(settings.uid_first > 0 && (uint64_t)settings.uid_first + settings.uid_count <= UINT32_MAX);
    const struct upstream *upstream = &settings.upstream_proxy;
    REQUIRE(upstream->server.port == 0 || destination_is_valid(&upstream->server));
    REQUIRE(strcspn(upstream->credentials, "\r\n") == strnlen(upstream->credentials, sizeof upstream->credentials - 1));
    plan.host_id = settings.uid_first + settings.uid_count - 1;
    REQUIRE(plan_is_valid(&plan, plan_size(&plan)));
}

/* Under any grant, a request that asks for nothing gets limits that a launcher takes, and none above a ceiling. */
static void check_grant(struct json_object *json)
{
    __attribute__((cleanup(grant_clear))) struct grant grant = { 0 };
    struct request modest = { 0 };
    struct error error = { 0 };
    struct limits limits;

    if (!accepted(grant_from_json(json, &grant, &error), &error))
        return;
    for (size_t i = 0; i < grant.read_count; i++)
        REQUIRE(is_plain_absolute_path(grant.read[i].real) &&
                grant_find_folder(&grant, grant.read[i].real, false, NULL));
    for (size_t i = 0; i < grant.write_count; i++)
        REQUIRE(is_plain_absolute_path(grant.write[i].real));
    for (const struct granted_secret *secret = grant.secrets; secret && secret < grant.secrets + grant.secret_count;
         secret++) {
        REQUIRE(secret_name_is_valid(secret->name) && secret->hosts.count > 0);
        for (uint32_t i = 0; i < secret->hosts.count; i++)
            REQUIRE(secret->hosts.rules[i].kind != HOST_ANY);
    }
    FOR_EACH_PATH_RULE(rule, grant.path_rules.data, grant.path_rules.size)
        REQUIRE(path_rule_flags(rule) & PATH_IMPOSED && is_plain_relative_path(path_rule_pattern(rule)));
    REQUIRE(limits_from_json(NULL, "", false, &modest.scope.limits, &error) == 0);
    REQUIRE(grant_check(&grant, &modest, &limits, &error) == 0);
    REQUIRE(limits_are_valid(&limits));
    for (int i = 0; i < LIMIT_COUNT; i++)
        REQUIRE(grant.ceilings.of[i] == LIMIT_UNSET || limits.of[i] <= grant.ceilings.of[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes text = { (uint8_t *)text_copy(data, size), size };
    auto_json struct json_object *json = NULL;
    struct error error = { 0 };

    if (accepted(text_normalize(&text, &error), &error)) {
        REQUIRE(text.data[text.size] == '\0');
        check_units((const char *)text.data);
        if (accepted(json_parse_object(text.data, text.size, &json, &error), &error)) {
            check_settings(json);
            check_grant(json);
        }
    }
    free(text.data);
    return 0;
}
