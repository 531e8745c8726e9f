/* sallyport-fleet is a fleet's host agent or gateway. `sallyport fleet` checks the flags and starts it. */
#include "client/cli/print/terminal.h"
#include "fleet/gateway/gateway.h"
#include "fleet/host/host.h"

#include <signal.h>
#include <sodium.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* Each call has a socket of its own. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

int main(int argc, char **argv)
{
    const char *text = getenv("SALLYPORT_FLEET_OPTIONS") ?: "";
    auto_json struct json_object *options = NULL;
    struct error error;

    if (argc != 2 || json_parse_object(text, strlen(text), &options, &error) < 0 || !get_string(options, "--nats")) {
        say("start this program with `sallyport fleet`");
        return EXIT_OURS;
    }
    if (sodium_init() < 0)
        abort();
    (void)signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL);
    allow_many_descriptors();
    struct event_base *base = must(event_base_new());
    int status = (strcmp(argv[1], "host") == 0 ? host_run : gateway_run)(base, options, &error);
    return status < 0 ? fail(&error) : 0;
}
