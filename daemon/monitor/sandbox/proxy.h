/* Starts and checks the proxy of a sandbox in mode `proxy`. */
#pragma once

#include "daemon/monitor/sandbox/inspect.h"
#include "proto/messages/monitor.h"

struct proxy {
    struct process_handle process;
    uid_t id;
    int listener; /* inside the sandbox; ours until the proxy starts */
    int channel;  /* until it has reported, unless it has secrets */
    bool has_secrets;
};

#define NO_PROXY ((struct proxy){ NO_PROCESS, 0, -1, -1 })

/* It has its id already. `hosts` may be NULL, for none. *stats becomes the file in which it will count the traffic. */
int proxy_start(struct proxy *proxy, const struct host *host, const struct config *config, const char *key_id,
                const struct hosts_request *hosts, int *stats, struct error *error);

/* After a reload. One that cannot be told is killed. */
void proxy_renew_secrets(const struct proxy *proxy, const struct config *config, const char *key_id,
                         const struct hosts_request *hosts);
/* Once its channel is readable: whether it has measured itself and is, by /proc, as confined as it says. */
int proxy_check(struct proxy *proxy, const struct host *host, struct ready *measured, struct error *error);

void proxy_close(struct proxy *proxy, struct host *host);
