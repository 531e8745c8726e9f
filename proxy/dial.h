/* From an allowed destination to a connected socket: resolves once, and connects to the address that it checked. */
#pragma once

#include "proxy/parse/address_class.h"
#include "proxy/proxy.h"

#define DIAL_MAX_ADDRESSES 8

enum dial_state { DIAL_RESOLVING, DIAL_CONNECTING, DIAL_CONNECTED, DIAL_UNRESOLVED, DIAL_FORBIDDEN, DIAL_FAILED };

struct dial {
    struct proxy *proxy;
    struct event *done; /* the owner's; NULL once it has lost interest */
    enum dial_state state;
    uint16_t port;

    struct address addresses[DIAL_MAX_ADDRESSES];
    size_t count, tried;
    struct event *attempt;

    int socket;             /* DIAL_CONNECTED: the owner may take it */
    int errnum;             /* DIAL_FAILED */
    struct address refused; /* DIAL_FORBIDDEN */
    enum address_class refused_class;
};

/* Reads /etc/hosts and /etc/resolv.conf, so that no file is needed afterwards. */
struct evdns_base *resolver_open(struct event_base *base);

/* Activates `done` when the state is past DIAL_CONNECTING. */
struct dial *dial_start(struct proxy *proxy, const struct destination *target, struct event *done);
void dial_drop(struct dial **dial);
