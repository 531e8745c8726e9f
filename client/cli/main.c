#include "client/cli/commands/commands.h"
#include "client/cli/print/terminal.h"
#include "proto/base/text.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>

static const struct command *const commands[] = {
    &command_run,      //
    &command_up,       //
    &command_down,     //
    &command_session,  //
    &command_exec,     //
    &command_cp,       //
    &command_forward,  //
    &command_image,    //
    &command_keygen,   //
    &command_sign,     //
    &command_send,     //
    &command_batch,    //
    &command_pair,     //
    &command_mcp,      //
    &command_serve,    //
    &command_fleet,    //
    &command_status,   //
    &command_cancel,   //
    &command_metrics,  //
    &command_keys,     //
    &command_reload,   //
    &command_doctor,   //
    &command_apparmor, //
    &command_verify,   //
    &command_audit,    //
};

static void print_overview(FILE *to)
{
    (void)fputs("Usage: sallyport COMMAND [OPTIONS]\n\n"
                "Runs programs in sandboxes whose every control is measured first.\n\nCommands:\n",
                to);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(to, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    (void)fputs("\n`sallyport COMMAND --help` describes one; `sallyport --version` prints the version.\n\nExamples:\n"
                "  sallyport doctor\n"
                "  sallyport run --standalone -- python3 -c 'print(6*7)'\n",
                to);
}

static int dispatch(int argc, char **argv)
{
    const char *name = argv[0];
    const char *names[COUNT(commands) + 3] = { "--help", "--version" };

    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i]->main(argc, argv);
        names[i + 2] = commands[i]->name;
    }
    const char *nearest = text_nearest(name, names);
    if (nearest)
        say("unknown command '%s'; did you mean '%s'?", name, nearest);
    else
        say("unknown command '%s'; `sallyport --help` lists them", name);
    return EXIT_OURS;
}

static int interpret(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_OURS;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("sallyport " SALLYPORT_VERSION);
        return 0;
    }
    if (strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0 && strcmp(argv[1], "help") != 0)
        return dispatch(argc - 1, argv + 1);
    if (argc > 2)
        return dispatch(2, (char *[]){ argv[2], "--help", NULL });
    print_overview(stdout);
    return 0;
}

/* Otherwise the socket could become descriptor 1 and be sent the program's output. */
static int fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) // NOLINT(android-cloexec-open)
            return -1;
    return 0;
}

int main(int argc, char **argv)
{
    if (fill_closed_streams() < 0)
        return EXIT_OURS;
    /* A closed pipe is met as EPIPE, so that the run is cancelled and a private daemon stopped first. */
    (void)signal(SIGPIPE, SIG_IGN);

    /* A stream is one large string after another, and glibc would give their memory back between any two. */
    mallopt(M_MMAP_THRESHOLD, MIB);
    mallopt(M_TRIM_THRESHOLD, 2 * MIB);

    int status = interpret(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        return output_failed(errno);
    return status;
}
