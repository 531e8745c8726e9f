#include "client/cli/base/fields.h"
#include "client/cli/commands/commands.h"
#include "client/cli/print/pairs.h"
#include "client/cli/print/spelling.h"
#include "client/cli/print/terminal.h"
#include "client/cli/runs/client.h"
#include "proto/base/utf8.h"

static const struct flag keys_flags[] = {
    { "--json", NULL, "print each key as a line of JSON", flag_set_true },
    { 0 },
};

static void print_limits(struct json_object *limits)
{
    auto_json struct json_object *spelled = must(json_object_new_object());

    for (int i = 0; i < LIMIT_COUNT; i++) {
        const struct limit_spec *spec = &limit_specs[i];
        if (get_field(limits, spec->name))
            put_string(spelled, spec->name, spell(spec->unit, (uint64_t)get_integer(limits, spec->name)).text);
    }
    print_pairs("  ", "limits", spelled);
}

static bool gives_something(struct json_object *value)
{
    if (json_object_is_type(value, json_type_object))
        return list_length(get_field(value, "connect")) + list_length(get_field(value, "bind")) > 0;
    return json_object_is_type(value, json_type_array) ? list_length(value) > 0 : json_object_get_boolean(value);
}

static void print_key(struct json_object *key)
{
    struct json_object *grant = get_field(key, "grant");

    print_line("%s  %s%s", utf8_as_word(text_or(key, "key_name", "-")).text, text_or(key, "key", "-"),
               json_object_get_boolean(get_field(key, "expired")) ? "  expired" : "");
    print_limits(get_field(grant, "limits"));
    if (field_count(grant) == 0)
        return;
    json_object_object_foreach(grant, name, value)
        if (gives_something(value))
            print_line("  %-13s %s", name, value_text(value));
}

static int by_name(const void *left, const void *right)
{
    return strcmp(text_or(*(struct json_object *const *)left, "key_name", ""),
                  text_or(*(struct json_object *const *)right, "key_name", ""));
}

static int fetch_keys(struct client *client, struct json_object *keys, struct error *error)
{
    auto_json struct json_object *params = must(json_object_new_object());

    for (;;) {
        auto_json struct json_object *page = NULL;
        if (client_ask(client, "keys", params, &page, error) < 0)
            return -1;
        list_extend(keys, get_field(page, "keys"));
        if (strcmp(text_or(page, "next", ""), text_or(params, "after", "")) <= 0)
            return 0;
        json_object_object_del(params, "after");
        put_string(params, "after", get_string(page, "next"));
    }
}

static int keys_main(int argc, char **argv)
{
    auto_client struct client client = CLIENT_INIT;
    auto_json struct json_object *keys = must(json_object_new_array());
    bool json = false;
    const struct flag_group groups[] = { { socket_flags, &client }, { keys_flags, &json }, { 0 } };
    struct error error;
    int status = 0;

    arguments_parse(&command_keys, groups, argc, argv);
    if (client_connect(&client, &error) < 0 || fetch_keys(&client, keys, &error) < 0)
        return fail(&error);
    if (list_length(keys) == 0)
        say("no key is enrolled");
    json_object_array_sort(keys, by_name);
    for (size_t i = 0; status == 0 && i < list_length(keys); i++) {
        if (json)
            status = print_json(json_object_array_get_idx(keys, i), 0);
        else
            print_key(json_object_array_get_idx(keys, i));
    }
    return status;
}

const struct command command_keys = {
    .name = "keys",
    .synopsis = "[OPTIONS]",
    .summary = "list the keys and grants in force",
    .details = "Lists each enrolled key with its id, its ceilings and whatever else its grant allows, as the daemon\n"
               "holds them now. For operators.",
    .examples = "  sallyport keys\n"
                "  sallyport keys --json | jq -r 'select(.expired).key_name'\n",
    .main = keys_main,
};
