#include "client/cli/arguments.h"
#include "client/cli/terminal.h"
#include "proto/keys.h"

static int keygen_main(int argc, char **argv)
{
    struct private_key key;
    struct fault fault;

    arguments_parse(&command_keygen, (const struct flag_group[]){ { 0 } }, argc, argv);
    if (!*basename(argv[0]))
        usage_error(&command_keygen, "NAME must end in a file name, such as client");
    private_key_generate(&key);
    int status = key_pair_save(&key, argv[0], &fault);
    explicit_bzero(key.secret, sizeof key.secret);
    if (status < 0)
        return fail(&fault);
    print_line("%s", key.public.id);
    say("wrote %s.key and %s.pub; copy the .pub file to the daemon's keys/ folder to enrol it", argv[0], argv[0]);
    return 0;
}

const struct command command_keygen = {
    .name = "keygen",
    .synopsis = "NAME",
    .summary = "make a signing key",
    .details = "Writes a new Ed25519 key pair to NAME.key (mode 0600) and NAME.pub, and prints its id.\n"
               "Never overwrites either file.",
    .examples = "  mkdir -p ~/.config/sallyport && sallyport keygen ~/.config/sallyport/client\n"
                "  sallyport keygen ci && sudo cp ci.pub /etc/sallyport/keys/\n",
    .min_operands = 1,
    .max_operands = 1,
    .main = keygen_main,
};
