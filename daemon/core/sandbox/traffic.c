#include "daemon/core/sandbox/traffic.h"

static const char *const ruling_names[RULING_COUNT] = { NULL,     "no_rule", "address",     "tls_name",
                                                        "lookup", "secret",  "host_header", "certificate" };

/* Kept within what every JSON reader holds exactly. */
static void put_figure(struct json_object *object, const char *name, uint64_t figure)
{
    put_integer(object, name, (int64_t)MIN(figure, 1ULL << 53));
}

static void put_traffic(struct json_object *object, const struct traffic *traffic)
{
    put_figure(object, "count", traffic->count);
    put_figure(object, "failed", traffic->failed);
    put_figure(object, "bytes_sent", traffic->sent_bytes);
    put_figure(object, "bytes_received", traffic->received_bytes);
}

static void put_reason(struct json_object *object, const struct stats_entry *entry)
{
    struct destination literal = destination_from_address(&entry->refused, entry->destination.port);
    char text[DESTINATION_TEXT_BYTES];

    put_string(object, "reason", ruling_names[entry->ruling]);
    if (entry->ruling == RULING_ADDRESS)
        put_string(object, "rule", destination_text(&literal, text));
}

static struct json_object *add_count(struct json_object *list, const struct stats_entry *entry, const char *host,
                                     const struct scope *scope)
{
    struct json_object *counted = append_object(list);

    put_string(counted, "host", host);
    put_figure(counted, "count", entry->traffic.count);
    if (entry->secret > 0)
        put_string(counted, "secret", scope->secrets[entry->secret - 1].name);
    return counted;
}

/* The request that carried a stand-in has an entry of its own. */
static void add_entry(const struct stats_entry *entry, const struct scope *scope, struct json_object *destinations,
                      struct json_object *denied)
{
    char host[DESTINATION_TEXT_BYTES];

    (entry->ruling == RULING_LOOKUP ? destination_host_text : destination_text)(&entry->destination, host);
    if (entry->secret > 0 && entry->ruling == RULING_ALLOWED) {
        add_count(destinations, entry, host, scope);
        return;
    }
    if (entry->secret == 0) {
        struct json_object *listed = append_object(destinations);
        put_string(listed, "host", host);
        put_bool(listed, "allowed", entry->ruling == RULING_ALLOWED);
        put_traffic(listed, &entry->traffic);
        if (entry->ruling == RULING_ALLOWED)
            return;
        put_reason(listed, entry);
    }
    struct json_object *denial = add_count(denied, entry, host, scope);
    if (entry->ruling != RULING_NO_RULE)
        put_reason(denial, entry);
}

static bool add_list(const struct stats_list *list, const struct scope *scope, struct json_object *destinations,
                     struct json_object *denied)
{
    bool sound = list->count <= STATS_MAX_ENTRIES;

    for (uint64_t i = 0; i < MIN(list->count, STATS_MAX_ENTRIES); i++) {
        const struct stats_entry *entry = &list->entries[i];
        if (entry->ruling >= RULING_COUNT || entry->secret > scope->secret_count ||
            !destination_is_valid(&entry->destination))
            sound = false;
        else if (entry->traffic.count > 0 || entry->traffic.sent_bytes > 0 || entry->traffic.received_bytes > 0)
            add_entry(entry, scope, destinations, denied);
    }
    return sound;
}

static bool put_secrets(const struct proxy_stats *stats, const struct scope *scope, struct json_object *object)
{
    struct json_object *list = put_array(object, "secrets");

    if (stats->secrets.unlisted.count > 0)
        put_figure(object, "unlisted_secrets", stats->secrets.unlisted.count);
    return add_list(&stats->secrets, scope, list, list);
}

void secrets_into_closing(const struct sandbox *sandbox, const struct scope *scope, struct json_object *closing)
{
    auto_free struct proxy_stats *stats =
        sandbox && scope_has_secret_proxy(scope) ? sandbox_read_traffic(sandbox) : NULL;

    if (stats)
        put_secrets(stats, scope, closing);
}

bool stats_into_result(const struct proxy_stats *stats, const struct scope *scope, struct json_object *network,
                       struct json_object *denied)
{
    struct json_object *destinations = put_array(network, "destinations");
    bool sound = add_list(&stats->allowed, scope, destinations, denied);

    sound &= add_list(&stats->denied, scope, destinations, denied);
    if (scope->secret_count > 0)
        sound &= put_secrets(stats, scope, network);
    if (stats->allowed.unlisted.count > 0)
        put_traffic(put_object(network, "unlisted_allowed"), &stats->allowed.unlisted);
    if (stats->denied.unlisted.count > 0)
        put_traffic(put_object(network, "unlisted_denied"), &stats->denied.unlisted);
    put_figure(network, "malformed", stats->malformed);
    return sound;
}

static void take_off(struct traffic *traffic, const struct traffic *before)
{
    traffic->count -= MIN(traffic->count, before->count);
    traffic->failed -= MIN(traffic->failed, before->failed);
    traffic->sent_bytes -= MIN(traffic->sent_bytes, before->sent_bytes);
    traffic->received_bytes -= MIN(traffic->received_bytes, before->received_bytes);
}

/* An entry keeps its place in its list. */
static void take_off_list(struct stats_list *list, const struct stats_list *before)
{
    take_off(&list->unlisted, &before->unlisted);
    for (size_t i = 0; i < STATS_MAX_ENTRIES; i++)
        take_off(&list->entries[i].traffic, &before->entries[i].traffic);
}

static void put_proxy(const struct sandbox *sandbox, const struct scope *scope, struct json_object *network,
                      struct json_object *result)
{
    static const struct proxy_stats nothing;
    auto_free struct proxy_stats *stats = sandbox_read_traffic(sandbox);
    const struct proxy_stats *before = sandbox->traffic_before;

    if (stats && before) {
        take_off_list(&stats->allowed, &before->allowed);
        take_off_list(&stats->denied, &before->denied);
        take_off_list(&stats->secrets, &before->secrets);
        stats->malformed -= MIN(stats->malformed, before->malformed);
    }
    bool sound = stats_into_result(stats ? stats : &nothing, scope, network, get_field(result, "denied")) && stats;
    put_bool(network, "proxy_failed", !sound || sandbox->gone.proxy_died);
}

static void put_ports(struct json_object *network, const char *name, const struct port_list *list)
{
    struct json_object *ports = put_array(network, name);

    for (uint32_t i = 0; i < list->count; i++)
        json_object_array_add(ports, must(json_object_new_int(list->ports[i])));
}

void network_into_result(const struct sandbox *sandbox, const struct scope *scope, struct json_object *result)
{
    if (scope->network == NETWORK_NONE)
        return;
    struct json_object *network = put_object(result, "network");
    put_string(network, "mode", scope->network == NETWORK_PROXY ? "proxy" : "ports");
    if (scope->network == NETWORK_PROXY) {
        put_proxy(sandbox, scope, network, result);
        return;
    }
    put_ports(network, "connect", &scope->connect);
    put_ports(network, "bind", &scope->bind);
    /* listen() on an unbound socket picks a port without asking Landlock. */
    put_bool(network, "ephemeral_listen", scope->bind.count > 0);
}
