/* sallyportd: start-up and the orderly end. */
#include "daemon/audit/audit.h"
#include "daemon/lifecycle.h"
#include "daemon/log.h"
#include "daemon/options.h"
#include "daemon/rpc/connection.h"
#include "daemon/rpc/listener.h"
#include "daemon/run/scheduler.h"
#include "daemon/sandbox/pool.h"
#include "daemon/service.h"
#include "daemon/state.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* Otherwise a socket could become descriptor 2, and be sent the log. */
static void fill_standard_descriptors(void)
{
    int fd;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    fd_drop(&fd);
}

static int serve(struct daemon *daemon, struct listener *listener, struct error *error)
{
    auto_fd int state = state_open(daemon->options.state_dir, error);

    if (state < 0 || !(daemon->own_audience = state_audience(daemon->options.state_dir, error)) ||
        host_survey(&daemon->host, &daemon->options, error) < 0)
        return -1;
    daemon->ledger = ledger_new(daemon);
    if (audit_open(daemon, state, error) < 0) {
        audit_close(daemon);
        ledger_free(daemon->ledger);
        return -1;
    }
    daemon->pool = pool_new(daemon);
    daemon->scheduler = scheduler_new(daemon);
    daemon->connections = connections_new(daemon);

    listener_start(listener);
    log_line("listening on %s", daemon->options.socket);
    service_ready();
    event_base_dispatch(daemon->base);

    connections_free(daemon->connections);
    scheduler_free(daemon->scheduler);
    pool_free(daemon->pool);
    audit_close(daemon);
    ledger_free(daemon->ledger);
    return 0;
}

static int start(struct daemon *daemon, struct error *error)
{
    daemon->started_us = monotonic_us();
    daemon->base = must(event_base_new());
    TAILQ_INIT(&daemon->runs);

    struct lifecycle *lifecycle = lifecycle_new(daemon, error);
    struct listener *listener = lifecycle ? listener_open(daemon, error) : NULL;
    int status = listener ? serve(daemon, listener, error) : -1;

    host_leave(&daemon->host);
    listener_close(listener);
    lifecycle_free(lifecycle);
    event_base_free(daemon->base);
    free(daemon->own_audience);
    return status;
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
    if (daemon.config && daemon.options.check_config)
        status = printf("%s is in order, with %zu %s\n", daemon.options.config_dir, daemon.config->key_count,
                        daemon.config->key_count == 1 ? "key" : "keys");
    else if (daemon.config)
        status = start(&daemon, &error);
    if (status < 0)
        log_line("%s", error.message);
    config_free(daemon.config);
    options_clear(&daemon.options);
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
