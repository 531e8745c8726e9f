#include "client/cli/standalone/standalone.h"

#include "client/cli/base/fields.h"
#include "client/cli/base/host.h"
#include "client/cli/standalone/folder.h"
#include "client/cli/standalone/secrets.h"
#include "proto/base/locations.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define START_TIMEOUT_MS 30000
#define STOP_TIMEOUT_MS 15000
#define LOG_TAIL_BYTES 600

/* Whether the daemon ends within `timeout_ms`. */
static bool has_ended(const struct standalone *daemon, int timeout_ms)
{
    uint64_t deadline = monotonic_us() + (uint64_t)timeout_ms * 1000;
    int ready;

    do
        ready = poll(&(struct pollfd){ .fd = daemon->pidfd, .events = POLLIN }, 1, timeout_ms);
    while (ready < 0 && errno == EINTR && monotonic_us() < deadline);
    return ready > 0;
}

static _Noreturn void become_daemon(const struct standalone *daemon, pid_t client, char **argv)
{
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);

    /* Its own process group: Ctrl-C must reach only the client, which then cancels the run. */
    bool placed = daemon->log_path ? setsid() >= 0 && chdir("/") == 0
                                   : sweeper_wait_for_me(&daemon->sweeper) == 0 && setpgid(0, 0) == 0 &&
                                         prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == client;
    if (null < 0 || !placed || dup2(null, STDIN_FILENO) < 0 || dup2(daemon->log, STDOUT_FILENO) < 0 ||
        dup2(daemon->log, STDERR_FILENO) < 0)
        _exit(1);
    close_range(3, ~0U, 0);
    secrets_unset(daemon->scope);
    unsetenv("NOTIFY_SOCKET");                   /* our caller's service manager is not waiting for this daemon */
    const char *runtime = unnamed_runtime_dir(); /* where systemd-run finds the user's manager */
    if (runtime)
        setenv("XDG_RUNTIME_DIR", runtime, 1);
    execvp(argv[0], argv);
    dprintf(STDERR_FILENO, "cannot execute %s: %s\n", argv[0], strerror(errno));
    _exit(1);
}

static int spawn(struct standalone *daemon, char **argv)
{
    pid_t client = getpid();

    daemon->log = daemon->log_path ? open(daemon->log_path, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600)
                                   : memfd_create("sallyportd.log", MFD_CLOEXEC);
    if (daemon->log < 0 || (daemon->pid = fork()) < 0)
        return -1;
    if (daemon->pid == 0)
        become_daemon(daemon, client, argv);
    daemon->pidfd = (int)syscall(SYS_pidfd_open, daemon->pid, 0);
    return daemon->pidfd < 0 ? -1 : 0;
}

static void kill_and_reap(pid_t *pid)
{
    if (*pid > 0) {
        kill(*pid, SIGKILL);
        while (waitpid(*pid, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    *pid = 0;
}

static void end_processes(struct standalone *daemon)
{
    if (daemon->pidfd >= 0 && kill(daemon->pid, SIGTERM) == 0)
        has_ended(daemon, STOP_TIMEOUT_MS);
    kill_and_reap(&daemon->pid);
    fd_drop(&daemon->pidfd);
    fd_drop(&daemon->log);
}

int standalone_failed(const struct standalone *daemon, struct error *error)
{
    char tail[LOG_TAIL_BYTES + 1];
    off_t size = lseek(daemon->log, 0, SEEK_END);
    ssize_t length = pread(daemon->log, tail, LOG_TAIL_BYTES, MAX(size - LOG_TAIL_BYTES, 0));

    if (length > 0) {
        tail[length - (tail[length - 1] == '\n')] = '\0';
        for (char *newline = strchr(tail, '\n'); newline; newline = strchr(newline, '\n'))
            *newline = ' ';
        error_invalid(error, "%s", tail);
    }
    return error_prefix(error, "the private daemon did not start");
}

static int launch(struct standalone *daemon, char **argv, const char *socket, struct connection *connection,
                  struct error *error)
{
    uint64_t deadline = monotonic_us() + START_TIMEOUT_MS * 1000ULL;

    if (spawn(daemon, argv) < 0)
        return error_invalid(error, "cannot start the private daemon: %s", strerror(errno));
    while (connection_open(connection, socket) < 0) {
        bool ended = has_ended(daemon, 1);
        if (ended || monotonic_us() > deadline) {
            error_invalid(error, "%s %s", argv[0], ended ? "ended without a word" : "never opened its socket");
            return standalone_failed(daemon, error);
        }
    }
    return 0;
}

int standalone_launch(struct standalone *daemon, const struct daemon_paths *paths, bool no_cgroup,
                      struct connection *connection, struct error *error)
{
    auto_free char *program = program_path("sallyportd");
    char *socket = paths->socket;

    if (!program)
        return error_invalid(error, "%s needs sallyportd beside sallyport, and it is not there",
                             daemon->log_path ? "`up`" : "--standalone");
#define DAEMON_COMMAND program, "--socket", socket, "--config-dir", paths->config, "--state-dir", paths->state
    char *directly[] = { DAEMON_COMMAND, no_cgroup ? "--no-cgroup" : NULL, NULL };
    char *manager = geteuid() == 0 ? "--system" : "--user";
    char *in_scope[] = {
        "systemd-run", manager, "--scope", "--quiet", "--collect", "-p", "Delegate=yes", "--", DAEMON_COMMAND, NULL,
    };

    /*
     * On cgroup v2 the daemon must be alone in its cgroup, and ours holds at least us. systemd-run gets it one and
     * execs it in place. If that fails, a daemon started directly refuses the run and says what it lacks.
     */
    if (!no_cgroup && strcmp(host_cgroup_layout(), "v2") == 0 && host_runs_systemd()) {
        if (launch(daemon, in_scope, socket, connection, error) == 0)
            return 0;
        end_processes(daemon);
    }
    return launch(daemon, directly, socket, connection, error);
}

int standalone_start(struct standalone *daemon, const struct public_key *key, struct json_object *scope,
                     struct connection *connection, struct error *error)
{
    if (secrets_check(scope, true, error) < 0)
        return -1;
    daemon->folder = private_folder_create(key, scope, daemon->more_grant, &daemon->sweeper, error);
    if (!daemon->folder)
        return -1;
    auto_free char *socket = path_join(daemon->folder, "socket");
    auto_free char *config = path_join(daemon->folder, "config");
    auto_free char *state = path_join(daemon->folder, "state");
    daemon->scope = scope;
    int status = standalone_launch(daemon, &(struct daemon_paths){ socket, config, state },
                                   has_text(scope, "cgroup", "optional"), connection, error);
    /* It opens its socket only after it has read its configuration. */
    secrets_remove(scope, daemon->folder);
    return status;
}

void standalone_stop(struct standalone *daemon)
{
    end_processes(daemon);
    if (daemon->folder)
        private_folder_remove(daemon->folder);
    sweeper_stop(&daemon->sweeper);
    free(daemon->folder);
    *daemon = STANDALONE_INIT;
}
