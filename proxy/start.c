#include "proxy/start.h"

#include "proto/messages/plan.h"
#include "proxy/confine/confine.h"
#include "proxy/lookup.h"
#include "proxy/loopback.h"
#include "proxy/names.h"
#include "proxy/raw.h"
#include "proxy/route.h"
#include "proxy/serve.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define SOCKET_BUFFER_BYTES (1024 * 1024)

static void read_plan(struct proxy_plan *plan)
{
    ssize_t size = channel_receive(FD_CHANNEL, plan, sizeof *plan, NULL, 0);

    if (size > 0 && plan->type == MESSAGE_PLAN && plan->version == PLAN_VERSION &&
        plan->rule_count <= SCOPE_MAX_HOSTS && (size_t)size == proxy_plan_size(plan))
        return;
    (void)fputs(PROXY_PROGRAM " is started by the sallyportd of the same build; use 'sallyport run --allow'\n", stderr);
    errno = EPROTO;
    require(false, "reading its plan");
}

static void take_sockets(struct proxy *proxy)
{
    struct passed_fds passed = { 0 };
    uint32_t type;

    require(channel_receive(FD_PROXY_SOCKETS, &type, sizeof type, &passed, MSG_DONTWAIT) > 0 &&
                passed.count >= SOCKET_RAW_IPV6,
            "taking its sockets");
    if (proxy->secrets)
        proxy->secrets->open(proxy);
    close(FD_PROXY_SOCKETS);
    for (size_t i = 0; i < SOCKET_COUNT; i++)
        proxy->sockets[i] = i < passed.count ? passed.fds[i] : -1;
    proxy->listeners[proxy->listener_count++] = (struct listener){ proxy, NULL, proxy->sockets[SOCKET_PROXY] };
    require(loopback_listen(proxy), "listening for its loopback rules");
    fd_drop(&proxy->sockets[SOCKET_NAMESPACE]);
}

/* Accepted sockets inherit these. A fixed buffer bounds what a workload that does not read can pin in the kernel. */
static bool tune_listener(int listener)
{
    const int on = 1, bytes = SOCKET_BUFFER_BYTES;

    return setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
           setsockopt(listener, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes) == 0 &&
           setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes) == 0;
}

static void open_resources(struct proxy *proxy)
{
    proxy->stats = mmap(NULL, sizeof *proxy->stats, PROT_READ | PROT_WRITE, MAP_SHARED, FD_PROXY_STATS, 0);
    require(proxy->stats != MAP_FAILED, "mapping its statistics");
    close(FD_PROXY_STATS);
    proxy->base = event_base_new();
    require(proxy->base && (event_base_get_features(proxy->base) & EV_FEATURE_ET), "starting its event loop");
    proxy->resolver = resolver_open(proxy->base);
    require(proxy->resolver, "starting its resolver");
    proxy->routes = routes_open();
    require(proxy->routes >= 0, "opening a netlink socket");
    require(pipe2(proxy->pipe, O_CLOEXEC | O_NONBLOCK) == 0, "making a pipe");
    fcntl(proxy->pipe[0], F_SETPIPE_SZ, 256 * 1024); /* only for speed */
    for (size_t i = 0; i < proxy->listener_count; i++)
        require(proxy->listeners[i].fd < 0 || tune_listener(proxy->listeners[i].fd), "setting up its socket");
    require(tune_listener(proxy->sockets[SOCKET_RELAY]) && raw_prepare(proxy), "setting up its relay");
    names_serve(proxy);
    serve_connections(proxy);
}

int proxy_main(const struct secret_calls *secrets)
{
    static struct proxy proxy;

    require(signal(SIGPIPE, SIG_IGN) != SIG_ERR, "ignoring SIGPIPE");
    proxy.secrets = secrets;
    read_plan(&proxy.plan);
    close(FD_PROGRAM);
    prctl(PR_SET_NAME, PROXY_PROGRAM, 0, 0, 0); /* it was run from a descriptor */
    take_sockets(&proxy);
    confine_identity(&proxy.plan);
    open_resources(&proxy);
    if (secrets)
        secrets->start(&proxy);
    confine_resources(secrets != NULL);
    confine_files_and_ports(&proxy.plan);
    confine_syscalls(secrets != NULL);
    report_ready();
    if (!secrets)
        close(FD_CHANNEL);
    event_base_dispatch(proxy.base);
    return EXIT_FAILURE;
}
