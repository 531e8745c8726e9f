/* `fleet`: reads the flags, and becomes sallyport-fleet, which alone links libnats. */
#include "proto/wire/fleet.h"
#include "client/cli/base/fields.h"
#include "client/cli/commands/commands.h"
#include "client/cli/flags/arguments.h"
#include "client/cli/print/terminal.h"
#include "proto/base/locations.h"

#define PROGRAM "sallyport-fleet"

/* The program gets each flag under its own name. */
static int set_option(void *options, const struct flag *flag, const char *value, UNUSED struct error *error)
{
    put_string(options, flag->name, value);
    return 0;
}

static const struct flag fleet_flags[] = {
    { "--nats", "URL", "the NATS server, or several with commas between (required)", set_option },
    { "--socket", "PATH", "host: the daemon's socket (default: $SALLYPORT_SOCKET, yours, then the system's)",
      set_option },
    { "--host-keys", "DIR", "host: take images only from the hosts whose receipt.pub is here, as NAME.pub",
      set_option },
    { "--listen", "SOCKET_PATH", "gateway: where to make its socket (required)", set_option },
    { "--login-file", "FILE", "holds USER:PASSWORD, or a token, for NATS", set_option },
    { "--credentials", "FILE", "a NATS .creds file, with a user's JWT and seed", set_option },
    { "--tls-ca", "FILE", "use TLS, and trust servers whose certificate this authority signed", set_option },
    { "--tls-cert", "FILE", "use TLS, and show the server this certificate", set_option },
    { "--tls-key", "FILE", "with this key", set_option },
    { 0 },
};

static void refuse_flag(struct json_object *options, const char *flag, const char *role)
{
    if (get_field(options, flag))
        usage_error(&command_fleet, "%s does not go with `fleet %s`", flag, role);
}

static void shape_host(struct json_object *options, int count)
{
    const char *named = getenv("SALLYPORT_SOCKET");
    auto_free char *own = find_user_socket();

    if (count != 1)
        usage_error(&command_fleet, "`fleet host` takes no name: that is the daemon's setting \"fleet\"");
    refuse_flag(options, "--listen", "host");
    if (!get_field(options, "--socket"))
        put_string(options, "--socket", named && *named ? named : own && access(own, F_OK) == 0 ? own : SYSTEM_SOCKET);
}

static void shape_gateway(struct json_object *options, const char *name)
{
    if (!name || !get_field(options, "--listen"))
        usage_error(&command_fleet, "write `sallyport fleet gateway FLEET --nats URL --listen SOCKET_PATH`");
    if (!fleet_name_is_valid(name))
        usage_error(&command_fleet, "a fleet's name is " FLEET_NAME_RULE);
    refuse_flag(options, "--socket", "gateway");
    refuse_flag(options, "--host-keys", "gateway");
    put_string(options, "fleet", name);
}

static int fleet_main(int argc, char **argv)
{
    auto_json struct json_object *options = must(json_object_new_object());
    auto_free char *program = program_path(PROGRAM);

    int count =
        arguments_parse(&command_fleet, (const struct flag_group[]){ { fleet_flags, options }, { 0 } }, argc, argv);
    if (strcmp(argv[0], "host") == 0)
        shape_host(options, count);
    else if (strcmp(argv[0], "gateway") == 0)
        shape_gateway(options, count > 1 ? argv[1] : NULL);
    else
        usage_error(&command_fleet, "there is no `fleet %s`; write `fleet host` or `fleet gateway`", argv[0]);
    if (!get_field(options, "--nats"))
        usage_error(&command_fleet, "--nats is missing: give the server's address, such as nats://127.0.0.1:4222");
    if (!get_field(options, "--tls-cert") != !get_field(options, "--tls-key"))
        usage_error(&command_fleet, "--tls-cert and --tls-key go together");
    if (!program) {
        say(PROGRAM " is not installed beside this program; the wheel lacks it, and the .deb and a build have it");
        return EXIT_OURS;
    }
    /* Not an argument, which every user could read: a URL may hold a password. */
    if (setenv("SALLYPORT_FLEET_OPTIONS", json_text(options, NULL), 1) == 0)
        execv(program, (char *[]){ program, argv[0], NULL });
    say("cannot start %s: %s", program, strerror(errno));
    return EXIT_OURS;
}

const struct command command_fleet = {
    .name = "fleet",
    .synopsis = "host|gateway [FLEET] --nats URL [OPTIONS]",
    .summary = "make many hosts into one daemon, through NATS",
    .details = "  host            joins a daemon to the fleet that its setting \"fleet\" names\n"
               "  gateway FLEET   offers the whole fleet on a socket, which every client can use as a daemon's\n\n"
               "Both go on until SIGTERM, and then finish the calls that they have. SIGUSR1 drains a host: it gets\n"
               "no new runs or sessions, until SIGUSR2. The NATS server needs JetStream.",
    .examples = "  sallyport fleet host --nats nats://broker:4222\n"
                "  sallyport fleet gateway evals --nats nats://broker:4222 --listen fleet.sock\n"
                "  sallyport run --socket fleet.sock -- uname -a\n",
    .min_operands = 1,
    .max_operands = 2,
    .main = fleet_main,
};
