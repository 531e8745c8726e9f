#include "client/cli/flags/arguments.h"

#include "client/cli/print/terminal.h"
#include "proto/base/text.h"

#include <stdarg.h>

#define MAX_FLAGS 64

int flag_set_text(void *target, const struct flag *flag, const char *value, struct error *error)
{
    if (!*value)
        return error_invalid(error, "%s is empty", flag->placeholder);
    *(const char **)((char *)target + flag->slot) = value;
    return 0;
}

int flag_set_true(void *target, const struct flag *flag, UNUSED const char *value, UNUSED struct error *error)
{
    *(bool *)((char *)target + flag->slot) = true;
    return 0;
}

void usage_error(const struct command *command, const char *format, ...)
{
    char text[1024];
    va_list values;

    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    say("%s (see `sallyport %s --help`)", text, command->name);
    exit(EXIT_OURS);
}

static _Noreturn void print_help(const struct command *command, const struct flag_group *groups)
{
    printf("Usage: sallyport %s %s\n\n%s\n\nOptions:\n", command->name, command->synopsis, command->details);
    for (const struct flag_group *group = groups; group->flags; group++) {
        for (const struct flag *flag = group->flags; flag->name; flag++) {
            char usage[64];
            snprintf(usage, sizeof usage, "%s %s", flag->name, flag->placeholder ? flag->placeholder : "");
            printf("  %-24s %s\n", usage, flag->help);
        }
    }
    printf("  %-24s %s\n\nExamples:\n%s", "--help", "print this help", command->examples);
    exit(0);
}

/* Finds the flag that `word` names, with or without "=VALUE", and the target of its group. */
static const struct flag *find_flag(const struct command *command, const struct flag_group *groups, const char *word,
                                    void **target)
{
    const char *names[MAX_FLAGS + 1] = { "--help" };
    size_t count = 1;
    char name[128];

    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    for (const struct flag_group *group = groups; group->flags; group++) {
        for (const struct flag *flag = group->flags; flag->name; flag++) {
            if (strcmp(flag->name, name) == 0) {
                *target = group->target;
                return flag;
            }
            if (count < MAX_FLAGS && flag->name[1] == '-')
                names[count++] = flag->name;
        }
    }
    const char *nearest = text_nearest(name, names);
    for (size_t i = 0; !nearest && strlen(name) > 3 && i < count; i++)
        if (strncmp(names[i], name, strlen(name)) == 0)
            nearest = names[i];
    if (nearest)
        usage_error(command, "unknown flag %s; did you mean %s?", name, nearest);
    usage_error(command, "unknown flag %s", name);
}

/* Returns whether the flag took `next` as its value. */
static bool apply_flag(const struct command *command, const struct flag_group *groups, const char *word,
                       const char *next)
{
    void *target = NULL;
    const struct flag *flag = find_flag(command, groups, word, &target);
    const char *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : next;
    struct error error;

    if (equals && !flag->placeholder)
        usage_error(command, "%s takes no value", flag->name);
    if (flag->placeholder && (!value || strcmp(value, "--") == 0))
        usage_error(command, "%s needs a value: %s", flag->name, flag->placeholder);
    if (flag->set(target, flag, flag->placeholder ? value : NULL, &error) < 0)
        usage_error(command, "%s: %s", flag->name, error.message);
    return flag->placeholder && !equals;
}

int arguments_parse(const struct command *command, const struct flag_group *groups, int argc, char **argv)
{
    bool flags_ended = false;
    int count = 0;

    for (int i = 0; i < argc; i++) {
        char *word = argv[i];
        if (flags_ended || word[0] != '-' || word[1] == '\0') {
            argv[count++] = word;
            flags_ended |= command->operands_end_flags;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(command, groups);
        } else if (apply_flag(command, groups, word, argv[i + 1])) {
            i++;
        }
    }
    if (count < command->min_operands)
        usage_error(command, "an argument is missing: sallyport %s %s", command->name, command->synopsis);
    if (count > command->max_operands)
        usage_error(command, "unexpected argument '%s'", argv[command->max_operands]);
    argv[count] = NULL;
    return count;
}
