#include "proto/wire/request_secrets.h"

#include "proto/wire/digest.h"

#include <stdio.h>

int request_decode_secrets(struct json_object *scope, struct scope *out, struct error *error)
{
    struct json_object *list = NULL;

    if (field_array(scope, "scope", "secrets", SCOPE_MAX_SECRETS, &list, error) < 0)
        return -1;
    out->secrets = list ? must(calloc(get_length(list) + 1, sizeof *out->secrets)) : NULL;
    for (size_t i = 0; out->secrets && i < get_length(list); i++) {
        const char *name = "";
        size_t place = 0;
        if (value_string(json_object_array_get_idx(list, i), SIZE_MAX, &name, error) < 0)
            return item_error(error, "scope", "secrets", i);
        /* It is not repeated, since it may be the value. */
        if (!secret_name_is_valid(name))
            return error_invalid(error, "scope.secrets[%zu]: must be a secret's name: " SECRET_NAME_RULE, i);
        while (place < out->secret_count && strcmp(out->secrets[place].name, name) != 0)
            place++;
        memcpy(out->secrets[place].name, name, strlen(name) + 1);
        out->secret_count += place == out->secret_count;
    }
    return 0;
}

static int add_stand_in(const char *nonce, struct secret_use *secret, struct task *task, struct error *error)
{
    size_t length = strlen(secret->name);
    struct digest digest = { 0 };
    char hex[SHA256_HEX_BYTES];

    for (size_t i = 0; i < task->variable_count; i++)
        if (strncmp(task->variables[i], secret->name, length) == 0 && task->variables[i][length] == '=')
            return error_invalid(error, "env: %s is the variable of a secret, and holds its stand-in", secret->name);
    digest_add(&digest, secret->name, length + 1);
    digest_add(&digest, nonce, strlen(nonce));
    digest_hex(&digest, hex);
    (void)snprintf(secret->stand_in, sizeof secret->stand_in, STAND_IN_PREFIX "%s", hex);
    task->variables = must(reallocarray(task->variables, task->variable_count + 2, sizeof *task->variables));
    if (asprintf(&task->variables[task->variable_count++], "%s=%s", secret->name, secret->stand_in) < 0)
        abort();
    return 0;
}

int request_add_stand_ins(const char *nonce, struct scope *scope, struct task *task, struct error *error)
{
    if (task->variable_count + scope->secret_count > TASK_MAX_VARIABLES)
        return error_invalid(error, "env: with the secrets there are over %d variables", TASK_MAX_VARIABLES);
    for (size_t i = 0; i < scope->secret_count; i++)
        if (add_stand_in(nonce, &scope->secrets[i], task, error) < 0)
            return -1;
    return 0;
}
