#include "client/cli/commands/commands.h"
#include "client/cli/flags/arguments.h"
#include "client/cli/print/terminal.h"
#include "proto/base/locations.h"
#include "proto/wire/keys.h"

#include <sys/stat.h>

/* Where the other commands look for a key. A folder that cannot be made is reported when the key is written. */
static char *default_name(void)
{
    auto_free char *folder = user_config_dir();

    if (!folder)
        usage_error(&command_keygen, "give a NAME, since HOME is not set");
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(folder, 0700);
        *slash = '/';
    }
    mkdir(folder, 0700);
    return path_join(folder, "client");
}

static int keygen_main(int argc, char **argv)
{
    struct private_key key;
    struct error error;

    int operands = arguments_parse(&command_keygen, (const struct flag_group[]){ { 0 } }, argc, argv);
    auto_free char *name = operands > 0 ? must(strdup(argv[0])) : default_name();
    if (!*basename(name))
        usage_error(&command_keygen, "NAME must end in a file name, such as client");
    private_key_generate(&key);
    int status = key_pair_save(&key, name, &error);
    explicit_bzero(key.secret, sizeof key.secret);
    if (status < 0)
        return fail(&error);
    print_line("%s", key.public.id);
    say("wrote %s.key and %s.pub; copy the .pub file to the daemon's keys/ folder to enrol it", name, name);
    return 0;
}

const struct command command_keygen = {
    .name = "keygen",
    .synopsis = "[NAME]",
    .summary = "make a signing key",
    .details = "Writes a new Ed25519 key pair to NAME.key (mode 0600) and NAME.pub, and prints its id.\n"
               "Never overwrites either file. NAME defaults to ~/.config/sallyport/client, the key that\n"
               "the other commands use unless told otherwise.",
    .examples = "  sallyport keygen && sudo cp ~/.config/sallyport/client.pub /etc/sallyport/keys/$USER.pub\n"
                "  sallyport keygen ci && sudo cp ci.pub /etc/sallyport/keys/\n",
    .max_operands = 1,
    .main = keygen_main,
};
