#include "client/cli/standalone/secrets.h"

#include "client/cli/base/fields.h"
#include "client/cli/flags/secret_flag.h"
#include "proto/base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define PATH_BYTES 256

/* NULL after the last. */
static const char *name_at(struct json_object *scope, size_t index)
{
    struct json_object *names = get_field(scope, "secrets");

    return index < list_length(names) ? json_object_get_string(json_object_array_get_idx(names, index)) : NULL;
}

/* If the flag gave none, the one host that is allowed can be meant, and nothing else. */
static struct json_object *hosts_of(struct json_object *scope, const char *name)
{
    struct json_object *allowed = get_field(get_field(scope, "network"), "hosts");
    bool is_one =
        list_length(allowed) == 1 && !strchr(json_object_get_string(json_object_array_get_idx(allowed, 0)), '*');

    return secret_flag_hosts(name) ?: is_one ? allowed : NULL;
}

int secrets_check(struct json_object *scope, bool is_private, struct error *error)
{
    const char *name;

    for (size_t i = 0; (name = name_at(scope, i)); i++) {
        if (!is_private && secret_flag_hosts(name))
            return error_invalid(error,
                                 "--secret %s@...: the key's grant says which hosts get it; write --secret %s with "
                                 "--allow, or add --standalone",
                                 name, name);
        if (is_private && !*(getenv(name) ?: ""))
            return error_invalid(error,
                                 "--secret %s: with --standalone the value is that of your own variable %s, which is "
                                 "empty or not exported",
                                 name, name);
        if (is_private && !hosts_of(scope, name))
            return error_invalid(error, "--secret %s: say which hosts get it, as in --secret %s@example.org:443", name,
                                 name);
    }
    return 0;
}

void secrets_grant(struct json_object *scope, struct json_object *grant)
{
    const char *name;

    for (size_t i = 0; (name = name_at(scope, i)); i++)
        put_field(ensure_object(grant, "secrets"), name, json_object_get(hosts_of(scope, name)));
}

int secrets_write(struct json_object *scope, int folder)
{
    char path[PATH_BYTES];
    const char *name;

    for (size_t i = 0; (name = name_at(scope, i)); i++) {
        const char *value = getenv(name) ?: "";
        snprintf(path, sizeof path, "config/secrets/%s", name);
        mkdirat(folder, "config/secrets", 0700);
        auto_fd int file = openat(folder, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        if (file < 0 || write_all(file, value, strlen(value)) < 0)
            return -1;
    }
    return 0;
}

void secrets_remove(struct json_object *scope, const char *folder)
{
    char path[PATH_BYTES];
    const char *name;

    for (size_t i = 0; (name = name_at(scope, i)); i++) {
        snprintf(path, sizeof path, "%s/config/secrets/%s", folder, name);
        unlink(path);
    }
}

void secrets_unset(struct json_object *scope)
{
    const char *name;

    for (size_t i = 0; (name = name_at(scope, i)); i++)
        unsetenv(name);
}
