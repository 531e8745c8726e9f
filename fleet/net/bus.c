#include "fleet/net/bus.h"

#include "fleet/net/connect.h"
#include "proto/wire/fleet.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#define INBOX_MAX_BYTES (128 * MIB) /* beyond it messages are dropped, as the network may drop them */
#define ARRIVAL_BYTES 256
#define FLUSH_TIMEOUT_MS 2000
#define MIN_PAYLOAD_BYTES KIB

static const char *const role_names[] = { "host", "gateway" };

struct arrival {
    STAILQ_ENTRY(arrival) link;
    natsMsg *message;
};
STAILQ_HEAD(arrivals, arrival);

struct listener {
    bus_handler *handler;
    void *context;
};

struct bus {
    struct event_base *base;
    char fleet[FLEET_NAME_MAX_BYTES + 1];
    enum role role;
    uint64_t address, last_request;
    natsConnection *connection;
    natsSubscription *subscriptions[2];
    struct listener frames, presence;
    void *requests; /* a search tree */

    int bell;
    struct event *rung;
    atomic_bool has_failed;
    pthread_mutex_t lock; /* of the two below */
    struct arrivals inbox;
    size_t inbox_bytes;
};

struct bus_request {
    uint64_t number;
    struct bus *bus;
    struct event *timeout;
    bus_answered *answered;
    void *context;
};

/* On a thread of libnats's, as is the next. */
static void on_message(UNUSED natsConnection *connection, UNUSED natsSubscription *subscription, natsMsg *message,
                       void *context)
{
    struct bus *bus = context;
    struct arrival *arrival = must(malloc(sizeof *arrival));

    arrival->message = message;
    pthread_mutex_lock(&bus->lock);
    bool is_first = STAILQ_EMPTY(&bus->inbox), fits = bus->inbox_bytes < INBOX_MAX_BYTES;
    if (fits) {
        STAILQ_INSERT_TAIL(&bus->inbox, arrival, link);
        bus->inbox_bytes += (size_t)natsMsg_GetDataLength(message) + ARRIVAL_BYTES;
    }
    pthread_mutex_unlock(&bus->lock);
    if (is_first)
        eventfd_write(bus->bell, 1);
    if (!fits) {
        natsMsg_Destroy(message);
        free(arrival);
    }
}

static void on_closed(UNUSED natsConnection *connection, void *context)
{
    struct bus *bus = context;

    bus->has_failed = true;
    eventfd_write(bus->bell, 1);
}

void bus_cancel(struct bus_request *request)
{
    if (!request)
        return;
    tdelete(request, &request->bus->requests, by_number);
    event_free(request->timeout);
    free(request);
}

static void conclude(struct bus_request *request, const struct text *answer)
{
    struct bus_request done = *request;

    bus_cancel(request);
    done.answered(done.context, answer);
}

static void deliver(struct bus *bus, natsMsg *message)
{
    struct text text = { natsMsg_GetData(message) ?: "", (size_t)natsMsg_GetDataLength(message) };
    const char *last = strrchr(natsMsg_GetSubject(message), '.') ?: "";
    const struct listener *listener = strcmp(last, ".presence") == 0 ? &bus->presence
                                      : strcmp(last, ".0") == 0      ? &bus->frames
                                                                     : NULL;

    if (listener) {
        if (listener->handler)
            listener->handler(listener->context, text);
        return;
    }
    uint64_t number = strtoull(last + (*last != '\0'), NULL, 10);
    struct bus_request **request = tfind(&number, &bus->requests, by_number);
    if (request)
        conclude(*request, &text);
}

static void on_rung(EVENT_ARGUMENTS(context))
{
    struct bus *bus = context;
    struct arrivals taken = STAILQ_HEAD_INITIALIZER(taken);
    eventfd_t count;

    eventfd_read(bus->bell, &count);
    pthread_mutex_lock(&bus->lock);
    STAILQ_CONCAT(&taken, &bus->inbox);
    bus->inbox_bytes = 0;
    pthread_mutex_unlock(&bus->lock);
    for (struct arrival *arrival = STAILQ_FIRST(&taken), *next; arrival; arrival = next) {
        next = STAILQ_NEXT(arrival, link);
        deliver(bus, arrival->message);
        natsMsg_Destroy(arrival->message);
        free(arrival);
    }
    if (bus->has_failed)
        event_base_loopbreak(bus->base);
}

static void name_subject(const struct bus *bus, enum role role, uint64_t address, uint64_t number,
                         char out[SUBJECT_BYTES])
{
    (void)snprintf(out, SUBJECT_BYTES, "sallyport.%s.%s.%016" PRIx64 ".%" PRIu64, bus->fleet, role_names[role], address,
                   number);
}

static int subscribe(struct bus *bus, struct error *error)
{
    char own[SUBJECT_BYTES], presence[SUBJECT_BYTES];
    const char *said = "";

    name_subject(bus, bus->role, bus->address, 0, own);
    own[strlen(own) - 1] = '*';
    (void)snprintf(presence, sizeof presence, "sallyport.%s.presence", bus->fleet);
    natsStatus status = natsConnection_Subscribe(&bus->subscriptions[0], bus->connection, own, on_message, bus);
    if (status == NATS_OK && bus->role == ROLE_GATEWAY)
        status = natsConnection_Subscribe(&bus->subscriptions[1], bus->connection, presence, on_message, bus);
    if (status == NATS_OK)
        status = natsConnection_FlushTimeout(bus->connection, FLUSH_TIMEOUT_MS);
    if (natsConnection_GetLastError(bus->connection, &said) == NATS_NOT_PERMITTED)
        return error_invalid(error, "these credentials are not for a %s of the fleet %s; NATS says: %s",
                             role_names[bus->role], bus->fleet, said);
    if (status != NATS_OK)
        return error_invalid(error, "cannot subscribe at the NATS server: %s", natsStatus_GetText(status));
    if (bus_max_bytes(bus) < MIN_PAYLOAD_BYTES)
        return error_invalid(error, "the NATS server's max_payload must be at least %llu bytes", MIN_PAYLOAD_BYTES);
    return 0;
}

struct bus *bus_open(struct event_base *base, struct json_object *options, const char *fleet, enum role role,
                     struct error *error)
{
    /* libnats's threads may call us for as long as the process lasts, so there is one bus and it is never freed. */
    static struct bus only = { .lock = PTHREAD_MUTEX_INITIALIZER, .inbox = STAILQ_HEAD_INITIALIZER(only.inbox) };
    struct bus *bus = &only;
    char name[SUBJECT_BYTES];

    bus->base = base;
    bus->role = role;
    bus->address = random_name();
    (void)snprintf(bus->fleet, sizeof bus->fleet, "%s", fleet);
    (void)snprintf(name, sizeof name, "sallyport %s %s", fleet, role_names[role]);
    if ((bus->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) {
        error_invalid(error, "cannot make an eventfd: %s", strerror(errno));
        return NULL;
    }
    bus->rung = must(event_new(base, bus->bell, EV_READ | EV_PERSIST, on_rung, bus));
    event_add(bus->rung, NULL);
    if (nats_connect(options, name, on_closed, bus, &bus->connection, error) < 0 || subscribe(bus, error) < 0)
        return NULL;
    return bus;
}

void bus_close(struct bus *bus)
{
    if (natsConnection_Status(bus->connection) == NATS_CONN_STATUS_CONNECTED)
        natsConnection_FlushTimeout(bus->connection, FLUSH_TIMEOUT_MS);
}

struct event_base *bus_base(const struct bus *bus)
{
    return bus->base;
}

uint64_t bus_address(const struct bus *bus)
{
    return bus->address;
}

const char *bus_fleet(const struct bus *bus)
{
    return bus->fleet;
}

size_t bus_max_bytes(const struct bus *bus)
{
    return (size_t)MAX(natsConnection_GetMaxPayload(bus->connection), 0);
}

char *bus_server(const struct bus *bus)
{
    return nats_server_name(bus->connection);
}

bool bus_has_failed(const struct bus *bus, struct error *error)
{
    const char *said = NULL;

    if (!bus->has_failed)
        return false;
    natsConnection_GetLastError(bus->connection, &said);
    error_invalid(error, "the NATS server has ended the connection for good: %s", said && *said ? said : "no cause");
    return true;
}

void bus_on_frame(struct bus *bus, bus_handler *handler, void *context)
{
    bus->frames = (struct listener){ handler, context };
}

void bus_on_presence(struct bus *bus, bus_handler *handler, void *context)
{
    bus->presence = (struct listener){ handler, context };
}

void bus_send_frame(struct bus *bus, uint64_t address, struct text frame)
{
    char subject[SUBJECT_BYTES];

    name_subject(bus, bus->role == ROLE_HOST ? ROLE_GATEWAY : ROLE_HOST, address, 0, subject);
    natsConnection_Publish(bus->connection, subject, frame.data, (int)frame.size);
}

void bus_send_presence(struct bus *bus, struct text presence)
{
    char subject[SUBJECT_BYTES];

    (void)snprintf(subject, sizeof subject, "sallyport.%s.presence", bus->fleet);
    natsConnection_Publish(bus->connection, subject, presence.data, (int)presence.size);
}

static void on_timeout(EVENT_ARGUMENTS(request))
{
    conclude(request, NULL);
}

struct bus_request *bus_ask(struct bus *bus, const char *subject, const char *const *headers, struct text body,
                            uint64_t timeout_ms, bus_answered *answered, void *context)
{
    struct bus_request *request = must(malloc(sizeof *request));
    char reply[SUBJECT_BYTES];
    natsMsg *message = NULL;

    *request = (struct bus_request){ ++bus->last_request, bus, must(evtimer_new(bus->base, on_timeout, request)),
                                     answered, context };
    must(tsearch(request, &bus->requests, by_number));
    timer_start(request->timeout, timeout_ms);
    name_subject(bus, bus->role, bus->address, request->number, reply);
    natsMsg_Create(&message, subject, reply, body.data, (int)body.size);
    for (; headers && *headers; headers += 2)
        if (natsMsgHeader_Set(must(message), headers[0], headers[1]) != NATS_OK)
            abort();
    natsConnection_PublishMsg(bus->connection, must(message));
    natsMsg_Destroy(message);
    return request;
}
