#include "daemon/common/options.h"

#include "proto/base/locations.h"

#include <getopt.h>
#include <stdio.h>

#define EXIT_USAGE 2

static const char usage[] =
    "Usage: sallyportd [OPTIONS]\n"
    "Runs signed requests in single-use sandboxes. It stays in the foreground and logs to stderr.\n\n"
    "  --socket PATH      where to listen\n"
    "  --config-dir DIR   holds keys/NAME.pub, their grants keys/NAME.json, and sallyportd.json\n"
    "  --state-dir DIR    where the daemon keeps its own files\n"
    "  --no-cgroup        run without cgroups, and only the requests that accept that\n"
    "  --check-config     read the configuration, report any mistake and exit\n"
    "  --help, --version\n\n"
    "As root the defaults are " SYSTEM_SOCKET ", " SYSTEM_CONFIG_DIR " and " SYSTEM_STATE_DIR ";\n"
    "for anyone else, sallyport/ in the XDG runtime, configuration and state folders.\n\n"
    "Example:\n"
    "  mkdir -p config/keys && sallyport keygen me && cp me.pub config/keys/\n"
    "  sallyportd --socket ./socket --config-dir config --state-dir state\n";

static char *choose(const char *given, char *(*fallback)(void), const char *flag)
{
    char *path = given ? must(strdup(given)) : fallback();

    if (!path || !*path) {
        fprintf(stderr, "sallyportd: %s needs a path, and HOME gives no default\n", flag);
        exit(EXIT_USAGE);
    }
    return path;
}

void options_parse(int argc, char **argv, struct options *out)
{
    enum { SOCKET, CONFIG_DIR, STATE_DIR, NO_CGROUP, CHECK_CONFIG, HELP, VERSION, FLAG_COUNT };
    static const struct option flags[] = {
        { "socket", required_argument, NULL, SOCKET },       { "config-dir", required_argument, NULL, CONFIG_DIR },
        { "state-dir", required_argument, NULL, STATE_DIR }, { "no-cgroup", no_argument, NULL, NO_CGROUP },
        { "check-config", no_argument, NULL, CHECK_CONFIG }, { "help", no_argument, NULL, HELP },
        { "version", no_argument, NULL, VERSION },           { 0 },
    };
    const char *given[FLAG_COUNT] = { 0 };
    int flag;

    while ((flag = getopt_long(argc, argv, "", flags, NULL)) >= 0 && flag < FLAG_COUNT)
        given[flag] = optarg ? optarg : "";
    if (flag < 0 && optind < argc)
        fprintf(stderr, "sallyportd: unexpected argument '%s'\n", argv[optind]);
    if (flag >= 0 || optind < argc) {
        (void)fputs("Try 'sallyportd --help'.\n", stderr);
        exit(EXIT_USAGE);
    }
    if (given[HELP] || given[VERSION]) {
        (void)fputs(given[HELP] ? usage : "sallyportd " SALLYPORT_VERSION "\n", stdout);
        exit(EXIT_SUCCESS);
    }
    *out = (struct options){ .no_cgroup = given[NO_CGROUP] != NULL, .check_config = given[CHECK_CONFIG] != NULL };
    out->config_dir = choose(given[CONFIG_DIR], default_config_dir, "--config-dir");
    if (out->check_config)
        return;
    out->socket = choose(given[SOCKET], default_socket, "--socket");
    out->state_dir = choose(given[STATE_DIR], default_state_dir, "--state-dir");
}

void options_clear(struct options *options)
{
    free(options->socket);
    free(options->config_dir);
    free(options->state_dir);
}
