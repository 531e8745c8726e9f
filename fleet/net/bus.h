/*
 * NATS on the event loop. libnats reads on threads of its own, and everything here is called back from the loop.
 *
 *   sallyport.FLEET.presence           hosts tell gateways of themselves
 *   sallyport.FLEET.ROLE.ADDRESS.0     frames for one host or gateway
 *   sallyport.FLEET.ROLE.ADDRESS.N     JetStream's answer to its request N
 */
#pragma once

#include "fleet/net/loop.h"
#include "fleet/wire/message.h"
#include "proto/json/json.h"

#define SUBJECT_BYTES 192

enum role { ROLE_HOST, ROLE_GATEWAY };

typedef void bus_handler(void *context, struct text message);

struct bus *bus_open(struct event_base *base, struct json_object *options, const char *fleet, enum role role,
                     struct error *error);
void bus_close(struct bus *bus);

struct event_base *bus_base(const struct bus *bus);
uint64_t bus_address(const struct bus *bus);
const char *bus_fleet(const struct bus *bus);
size_t bus_max_bytes(const struct bus *bus);
/* The caller frees it. NULL while there is no connection. */
char *bus_server(const struct bus *bus);
/* Whether libnats has given up, which also ends the loop. */
bool bus_has_failed(const struct bus *bus, struct error *error);

void bus_on_frame(struct bus *bus, bus_handler *handler, void *context);
void bus_on_presence(struct bus *bus, bus_handler *handler, void *context);

/* Neither promises that the message arrives. */
void bus_send_frame(struct bus *bus, uint64_t address, struct text frame);
void bus_send_presence(struct bus *bus, struct text presence);

/* `answer` is NULL if none came in time, and empty if nobody listens. */
typedef void bus_answered(void *context, const struct text *answer);

/* `headers` are names and values in turn, ended by NULL. The request lasts until it is answered or cancelled. */
struct bus_request *bus_ask(struct bus *bus, const char *subject, const char *const *headers, struct text body,
                            uint64_t timeout_ms, bus_answered *answered, void *context);
void bus_cancel(struct bus_request *request);
