/* sallyportd: opens what needs the daemon's privileges, and then divides into the monitor and the core. */
#include "daemon/common/log.h"
#include "daemon/config/cores.h"
#include "daemon/config/load.h"
#include "daemon/core/confine/confine.h"
#include "daemon/core/core.h"
#include "daemon/monitor/listener.h"
#include "daemon/monitor/monitor.h"
#include "daemon/monitor/service.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

struct daemon {
    struct options options;
    struct config *config;
    struct listener listener;
    struct host host;
    int state_lock;
};

/* Otherwise a socket could become descriptor 2, and be sent the log. */
static void fill_standard_descriptors(void)
{
    int fd;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    fd_drop(&fd);
}

/* The receipt key is read only on this side of the fork, so that the monitor never holds it. */
static _Noreturn void become_core(const struct daemon *daemon, struct core_setup *setup)
{
    const struct cgroup_home *home = &daemon->host.cgroups;
    struct error error;

    setup->cgroups.place = home->place;
    setup->cgroups.cpu_trouble = home->cpu_trouble;
    for (uint32_t i = 0; i < COUNT(home->locks); i++)
        setup->cgroups.folders[i] = home->place.trees[i].owned ? home->locks[i] : -1;
    if (state_open(&setup->state, setup->state_lock, daemon->options.state_dir, setup->id, &error) == 0 &&
        core_confine(setup, &error) == 0 && core_run(setup, &error) == 0)
        exit(EXIT_SUCCESS);
    log_line("%s", error.message);
    exit(EXIT_FAILURE);
}

static int divide(struct daemon *daemon)
{
    static struct core_setup setup;
    int pair[2];

    auto_fd int snapshot = memfd_create("configuration", MFD_CLOEXEC);
    if (snapshot < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
        log_line("cannot connect the monitor and the core: %s", strerror(errno));
        return -1;
    }
    auto_fd int channel = pair[0];
    setup = (struct core_setup){
        .config = daemon->config,
        .id = daemon->host.ids.core,
        .daemon_pid = getpid(),
        .daemon_uid = geteuid(),
        .no_cgroup = daemon->options.no_cgroup,
        .max_descriptors = daemon->host.max_descriptors,
        .watchdog_ms = service_watchdog_ms(),
        .listener = daemon->listener.fd,
        .monitor = pair[1],
        .snapshot = snapshot,
        .state_lock = daemon->state_lock,
    };
    pid_t core = fork();
    if (core == 0)
        become_core(daemon, &setup);
    fd_drop(&pair[1]);
    fd_drop(&daemon->listener.fd);
    if (core > 0)
        return monitor_run(
            &(struct monitor_setup){ &daemon->options, daemon->config, &daemon->host, core, channel, snapshot });
    log_line("cannot start the core: %s", strerror(errno));
    return -1;
}

static int serve(struct daemon *daemon)
{
    struct error error;
    int status = -1;

    monitor_block_signals();
    if (listener_open(&daemon->listener, &daemon->options, &error) < 0 ||
        (daemon->state_lock = state_lock(daemon->options.state_dir, &error)) < 0 ||
        host_survey(&daemon->host, &daemon->options, &error) < 0)
        log_line("%s", error.message);
    else
        status = divide(daemon);
    host_leave(&daemon->host);
    listener_close(&daemon->listener, &daemon->options);
    return status;
}

/* Not through the log, which drops what a slow reader does not take. */
static int report_check(const struct daemon *daemon)
{
    const struct config *config = daemon->config;
    const char *keys = config->key_count == 1 ? "key" : "keys";
    size_t count = 0;

    for (const char *warning = NULL; (warning = config_next_warning(config, warning)); count++)
        fprintf(stderr, "sallyportd: warning: %s\n", warning);
    if (count == 0)
        return printf("%s is in order, with %zu %s\n", daemon->options.config_dir, config->key_count, keys);
    return printf("%s loads, with %zu %s and %zu %s\n", daemon->options.config_dir, config->key_count, keys, count,
                  count == 1 ? "warning" : "warnings");
}

int main(int argc, char **argv)
{
    static struct daemon daemon;
    struct error error;
    int status = -1;

    fill_standard_descriptors();
    umask(022);
    options_parse(argc, argv, &daemon.options);
    daemon.config = config_load(daemon.options.config_dir, &error);
    if (!daemon.config || cores_reserve(&daemon.config->settings.reserved_cpus, &error) < 0)
        log_line("%s", error.message);
    else if (daemon.options.check_config)
        status = report_check(&daemon);
    else
        status = serve(&daemon);
    config_free(daemon.config);
    options_clear(&daemon.options);
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
