#include "client/cli/print/config.h"

#include "client/cli/base/fields.h"
#include "client/cli/print/pairs.h"
#include "client/cli/print/terminal.h"
#include "proto/base/utf8.h"

#include <inttypes.h>

static void print_names(const char *title, struct json_object *names)
{
    for (size_t i = 0; i < list_length(names); i++)
        print_line("  %-7s %s", title, utf8_as_word(value_text(json_object_array_get_idx(names, i))).text);
}

void print_config(struct json_object *config)
{
    struct json_object *reload = get_field(config, "last_reload"), *warnings = get_field(config, "warnings");
    int64_t unlisted = get_integer(config, "warning_count") - (int64_t)list_length(warnings);

    if (!config)
        return;
    print_line("keys      %" PRId64, get_integer(config, "keys"));
    if (get_field(reload, "error"))
        print_line("reload    FAILED at %.19sZ: %s", text_or(reload, "time", "?"), text_or(reload, "error", "?"));
    else if (reload)
        print_line("reload    done at %.19sZ", text_or(reload, "time", "?"));
    print_names("added", get_field(reload, "keys_added"));
    print_names("removed", get_field(reload, "keys_removed"));
    print_names("changed", get_field(reload, "keys_changed"));
    for (size_t i = 0; i < list_length(warnings); i++)
        print_line("warning   %s", value_text(json_object_array_get_idx(warnings, i)));
    if (unlisted > 0)
        print_line("warning   and %" PRId64 " more, which `sallyportd --check-config` lists", unlisted);
}
