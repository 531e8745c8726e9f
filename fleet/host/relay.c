#include "fleet/host/relay.h"

#include "fleet/host/intake.h"
#include "fleet/net/claim.h"

#include <event2/buffer.h>

#define CONGESTED_BYTES MIB

/* Whoever started the agent, what comes through NATS is never an operator's. */
#define PREAMBLE                                                                                                       \
    "{\"jsonrpc\":\"2.0\",\"id\":\"\",\"method\":\"renounce\"}\n"                                                      \
    "{\"jsonrpc\":\"2.0\",\"id\":\"\",\"method\":\"announce\"}\n"

#define HOLD "{\"jsonrpc\":\"2.0\",\"id\":\"hold\",\"method\":\"hold\"}\n"
#define RELEASE_START "{\"jsonrpc\":\"2.0\",\"id\":\"\",\"method\":\"release\","

/* After that long, another host's claim of the request may have run out. See CLAIM_MAX_AHEAD_S. */
#define CLAIM_MAX_LATE_S 60

/* A run or a pair goes through all of these. Any other call is claimed before the daemon gets it. */
enum relay_state {
    RELAY_NEW,
    RELAY_ASKING,   /* for the daemon's word that it will hold the run */
    RELAY_BUILDING, /* the daemon has the run, which could still go elsewhere */
    RELAY_CLAIMING,
    RELAY_PASSED,  /* the daemon has the call, and it is ours */
    RELAY_FREEING, /* it did not start, and `last` is sent once its claims are free */
    RELAY_ENDED,
};

struct relay {
    struct relays *set;
    enum relay_state state;
    struct channel *channel;
    struct lines *daemon;
    struct evbuffer *waiting;  /* lines for the daemon, until it may have them */
    struct evbuffer *withheld; /* lines from it, until the claims are made: they would tie the call to this host */
    struct intake call;
    struct place place;
    bool input_has_ended, is_starting, has_started;
    bool is_held; /* the daemon has the run, and needs our `release` */

    struct claim claims[2];
    size_t claims_taken;
    struct event *expiry, *renewal;

    enum message_kind last_kind;
    char *last;
};

static void take_next_claim(struct relay *relay);
static void pass_waiting(struct relay *relay);
static void break_off(struct relay *relay, const struct error *error);

static bool is_open(const struct relay *relay)
{
    return relay->state > RELAY_NEW && relay->state <= RELAY_PASSED;
}

static void send_last(struct relay *relay, enum message_kind kind, struct text text)
{
    relay->state = RELAY_ENDED;
    event_drop(&relay->expiry);
    event_drop(&relay->renewal);
    channel_write(relay->channel, kind, text);
    room_leave(relay->set->room, &relay->place);
}

static void free_next_claim(struct relay *relay)
{
    while (relay->claims_taken > 0) {
        struct claim *claim = &relay->claims[--relay->claims_taken];
        if (!claim->is_inherited) {
            claim_free(claim);
            return;
        }
    }
    send_last(relay, relay->last_kind, text_of(relay->last));
}

/* For a call that started nothing. The gateway hears of it only when another host could take the claims. */
static void end_unstarted(struct relay *relay, enum message_kind kind, struct text text)
{
    relay->state = RELAY_FREEING;
    relay->last_kind = kind;
    relay->last = must(strndup(text.data, text.size));
    event_drop(&relay->expiry);
    event_drop(&relay->renewal);
    lines_close(relay->daemon);
    relay->daemon = NULL;
    if (relay->claims_taken < relay->call.claim_count)
        claim_clear(&relay->claims[relay->claims_taken]);
    free_next_claim(relay);
}

static void refuse(struct relay *relay, const struct error *error)
{
    auto_free char *answer = answer_refusal(RPC_REFUSED, error, NULL);

    end_unstarted(relay, MESSAGE_ANSWER, text_of(answer));
}

static void take_answer(struct relay *relay, struct text answer)
{
    auto_json struct json_object *refusal = text_starts(answer, "\"error\"") ? answer_parse(answer) : NULL;

    if (!relay->has_started && intake_is_freed_by(&relay->call, answer_reason(refusal))) {
        end_unstarted(relay, MESSAGE_ANSWER, answer);
        return;
    }
    if (relay->call.copy.copy ||
        (relay->call.summary.action > ACTION_IMAGES && relay->call.summary.action != ACTION_EXPORT))
        relay->set->images_changed(relay->set->context);
    /* The daemon keeps a result that was not read, so a client whose gateway dies can fetch it through another. */
    lines_hold(relay->daemon);
    send_last(relay, MESSAGE_ANSWER, answer);
}

/* `line` is the rest of the notification `held`, which has the params. */
static void release(struct relay *relay, struct text line)
{
    lines_add(relay->daemon, text_of(RELEASE_START));
    lines_add(relay->daemon, line);
    lines_add(relay->daemon, text_of("\n"));
    relay->is_held = false;
    pass_waiting(relay);
}

static void take_notification(struct relay *relay, struct text line)
{
    if (text_take(&line, NOTIFICATION_START "held\",")) {
        release(relay, line);
        return;
    }
    relay->is_starting = true;
    relay->has_started |= !text_starts(line, NOTIFICATION_START "starting\"");
    relay->place.passed_us = 0;
    channel_write(relay->channel, MESSAGE_NOTIFICATION, line);
}

static void on_daemon_ended(void *context)
{
    struct relay *relay = context;
    /* The daemon begins no run until its `starting` is in the socket, and all of that has been read. */
    bool never_began = relay->call.is_run && !relay->is_starting && relay->call.claim_count > 0 &&
                       !relay->claims[0].is_inherited && !relay->claims[1].is_inherited;

    if (relay->state == RELAY_CLAIMING)
        return; /* we see it again when the claims are made, and can then free them */
    if (never_began) {
        end_unstarted(relay, MESSAGE_GONE, text_of(""));
        return;
    }
    lines_close(relay->daemon);
    relay->daemon = NULL;
    send_last(relay, MESSAGE_LOST, text_of(""));
}

static void begin_claims(struct relay *relay)
{
    relay->state = RELAY_CLAIMING;
    event_drop(&relay->expiry);
    take_next_claim(relay);
}

static void on_expiry(EVENT_ARGUMENTS(relay))
{
    begin_claims(relay);
}

static int64_t seconds_to_expiry(const struct summary *summary)
{
    return MAX(MIN(summary->parts[0].expires_at, summary->parts[summary->part_count - 1].expires_at), 0) - time(NULL);
}

/* A daemon that had not agreed would release the run unclaimed. */
static void take_promise(struct relay *relay, struct text line)
{
    if (!text_take(&line, ANSWER_START "\"hold\","))
        return;
    if (!text_starts(line, "\"result\"")) {
        end_unstarted(relay, MESSAGE_GONE, text_of(""));
        return;
    }
    relay->state = RELAY_BUILDING;
    relay->is_held = true;
    relay->place.passed_us = monotonic_us();
    /* It can wait in the daemon's queue for longer than another host's claim would last. */
    relay->expiry = must(evtimer_new(bus_base(relay->set->bus), on_expiry, relay));
    timer_start(relay->expiry, (uint64_t)MAX(seconds_to_expiry(&relay->call.summary), 0) * 1000);
    pass_waiting(relay);
}

/* A refusal needs the claims too: it would tell the client that a request has not run which another host has. */
static void withhold(struct relay *relay, struct text line)
{
    bool is_answer = text_starts(line, ANSWER_START "0,") || text_starts(line, ANSWER_START "null,");
    struct error error;

    if (!is_answer && evbuffer_get_length(relay->withheld) > CONGESTED_BYTES) {
        error_set(&error, REASON_BUSY, "too many calls came about a run that had not started");
        break_off(relay, &error);
        return;
    }
    if (is_answer) {
        evbuffer_drain(relay->withheld, evbuffer_get_length(relay->withheld));
        lines_hold(relay->daemon);
    }
    buffer_add_line(relay->withheld, line);
    if (text_starts(line, NOTIFICATION_START))
        relay->place.passed_us = 0;
    if (relay->state == RELAY_BUILDING && (is_answer || text_starts(line, NOTIFICATION_START "held\"")))
        begin_claims(relay);
}

static void pass_line(struct relay *relay, struct text line)
{
    if (text_starts(line, NOTIFICATION_START))
        take_notification(relay, line);
    else if (text_take(&line, ANSWER_START "0,") || text_take(&line, ANSWER_START "null,"))
        take_answer(relay, line);
    else if (text_take(&line, ANSWER_START) && !text_starts(line, "\""))
        channel_write(relay->channel, MESSAGE_SIDE_ANSWER, line);
    if (relay->state == RELAY_PASSED && channel_is_congested(relay->channel))
        lines_pause(relay->daemon, true);
}

static void on_daemon_line(void *context, struct text line)
{
    struct relay *relay = context;

    if (!is_open(relay) || (relay->state == RELAY_CLAIMING && !relay->is_held))
        return;
    if (!line.data) {
        relay->is_starting = true;
        on_daemon_ended(relay);
    } else if (relay->state == RELAY_ASKING) {
        take_promise(relay, line);
    } else if (relay->state == RELAY_PASSED) {
        pass_line(relay, line);
    } else {
        withhold(relay, line);
    }
}

static void review_input(void *context)
{
    struct relay *relay = context;
    size_t waiting = evbuffer_get_length(relay->waiting) + (relay->daemon ? lines_unwritten_bytes(relay->daemon) : 0);

    channel_pause(relay->channel, waiting > CONGESTED_BYTES);
}

static const struct lines_handlers daemon_handlers = { on_daemon_line, on_daemon_ended, review_input };

static void pass_waiting(struct relay *relay)
{
    size_t size = evbuffer_get_length(relay->waiting);

    if (relay->state == RELAY_PASSED || relay->is_held) {
        lines_add(relay->daemon, (struct text){ (const char *)evbuffer_pullup(relay->waiting, -1) ?: "", size });
        evbuffer_drain(relay->waiting, size);
        if (relay->input_has_ended && !relay->is_held)
            lines_end_output(relay->daemon);
    }
    review_input(relay);
}

static void pass_withheld(struct relay *relay)
{
    while (relay->state == RELAY_PASSED && evbuffer_get_length(relay->withheld) > 0) {
        size_t size = 0;
        auto_free char *line = must(evbuffer_readln(relay->withheld, &size, EVBUFFER_EOL_LF));

        pass_line(relay, (struct text){ line, size });
    }
}

static void on_renewal(EVENT_ARGUMENTS(context))
{
    struct relay *relay = context;

    for (size_t i = 0; i < relay->call.claim_count; i++)
        claim_renew(&relay->claims[i]);
}

static void take_next_claim(struct relay *relay)
{
    if (relay->claims_taken < relay->call.claim_count) {
        claim_take(&relay->claims[relay->claims_taken]);
    } else if (relay->daemon->has_ended) {
        end_unstarted(relay, MESSAGE_GONE, text_of(""));
    } else if (relay->is_held && seconds_to_expiry(&relay->call.summary) < -CLAIM_MAX_LATE_S) {
        end_unstarted(relay, MESSAGE_LOST, text_of(""));
    } else {
        relay->state = RELAY_PASSED;
        if (relay->call.is_run && !relay->is_held)
            relay->place.passed_us = monotonic_us();
        relay->renewal = timer_every(bus_base(relay->set->bus), CLAIM_RENEW_S * 1000ULL, on_renewal, relay);
        pass_waiting(relay);
        pass_withheld(relay);
    }
}

static void on_claim(void *context, enum claim_outcome outcome)
{
    struct relay *relay = context;
    struct claim *claim = &relay->claims[relay->claims_taken];
    struct error error;

    if (relay->state == RELAY_FREEING) {
        free_next_claim(relay);
    } else if (outcome == CLAIM_OURS) {
        relay->claims_taken++;
        take_next_claim(relay);
    } else if (outcome == CLAIM_HELD) {
        end_unstarted(relay, MESSAGE_CLAIMED, text_of(claim->record.host));
    } else {
        error_set(&error, REASON_BUSY, "the request cannot be claimed, so this call started nothing: %s",
                  claim->error.message);
        refuse(relay, &error);
    }
}

static void take_call(struct relay *relay, bool needs_room, struct text line)
{
    struct relays *set = relay->set;
    const struct summary *summary = &relay->call.summary;
    enum message_kind verdict = set->daemon->is_up ? MESSAGE_CALL : MESSAGE_GONE;
    struct error error;

    if (intake_read(&relay->call, line, &error) < 0) {
        refuse(relay, &error);
        return;
    }
    for (size_t i = 0; i < relay->call.claim_count; i++) {
        relay->claims[i] = (struct claim){ set->bus, "", set->daemon->presence.key.id, on_claim, relay };
        memcpy(relay->claims[i].id, relay->call.claimed[i]->id, sizeof relay->claims[i].id);
    }
    if (verdict == MESSAGE_CALL && needs_room)
        verdict = set->is_draining ? MESSAGE_NOT_NOW
                                   : room_ask(set->room, channel_peer(relay->channel), summary->parts[0].key,
                                              (unsigned)summary->part_count);
    int fd = verdict == MESSAGE_CALL ? unix_connect(set->daemon->socket, &error) : -1;
    if (fd < 0) {
        send_last(relay, verdict == MESSAGE_CALL ? MESSAGE_GONE : verdict, text_of(""));
        return;
    }
    if (summary->part_count > 0 && summary_needs_room(summary))
        room_take(set->room, &relay->place, summary->parts[0].key, (unsigned)summary->part_count);
    relay->daemon = lines_new(bus_base(set->bus), fd, MESSAGE_MAX_BYTES, &daemon_handlers, relay);
    relay->daemon->peeks = true;
    lines_add(relay->daemon, text_of(PREAMBLE));
    buffer_add_line(relay->waiting, line);
    if (relay->call.is_run && relay->call.claim_count > 0 && summary_needs_room(summary) &&
        seconds_to_expiry(summary) > 0) {
        relay->state = RELAY_ASKING;
        lines_add(relay->daemon, text_of(HOLD));
    } else {
        begin_claims(relay);
    }
}

/* Hanging up on the daemon cancels the call. It may have begun, so its claims stay. */
static void break_off(struct relay *relay, const struct error *error)
{
    auto_free char *answer = answer_refusal(RPC_REFUSED, error, NULL);

    for (size_t i = 0; i < relay->call.claim_count; i++)
        claim_clear(&relay->claims[i]);
    lines_close(relay->daemon);
    relay->daemon = NULL;
    send_last(relay, MESSAGE_ANSWER, text_of(answer));
}

static void on_channel_line(void *context, enum message_kind kind, struct text line)
{
    struct relay *relay = context;
    struct error error;

    if (relay->state == RELAY_NEW && (kind == MESSAGE_CALL || kind == MESSAGE_CALL_IF_ROOM))
        take_call(relay, kind == MESSAGE_CALL_IF_ROOM, line);
    if (!is_open(relay))
        return;
    relay->input_has_ended |= kind == MESSAGE_END_OF_INPUT && !relay->call.copy.copy;
    if (kind == MESSAGE_SIDE_CALL && intake_add_side_call(&relay->call, line, relay->waiting, &error) < 0)
        break_off(relay, &error);
    else
        pass_waiting(relay);
}

static void on_channel_drained(void *context)
{
    struct relay *relay = context;

    if (relay->state == RELAY_PASSED)
        lines_pause(relay->daemon, false);
}

static void on_channel_closed(void *context, bool finished)
{
    struct relay *relay = context;

    if (relay->daemon && finished)
        lines_consume(relay->daemon);
    lines_close(relay->daemon);
    for (size_t i = 0; i < relay->call.claim_count; i++)
        claim_clear(&relay->claims[i]);
    room_leave(relay->set->room, &relay->place);
    event_drop(&relay->renewal);
    event_drop(&relay->expiry);
    evbuffer_free(relay->waiting);
    evbuffer_free(relay->withheld);
    json_object_put(relay->call.copy.copy);
    relay->set->count--;
    free(relay->last);
    free(relay);
}

static const struct channel_handlers channel_handlers = { on_channel_line, on_channel_drained, on_channel_closed };

void relay_accept(struct relays *set, struct channel *channel)
{
    struct relay *relay = must(calloc(1, sizeof *relay));

    relay->set = set;
    relay->channel = channel;
    relay->call = (struct intake){ bus_fleet(set->bus), set->daemon->presence.audience, set->host_keys };
    relay->waiting = must(evbuffer_new());
    relay->withheld = must(evbuffer_new());
    set->count++;
    channel_own(channel, &channel_handlers, relay);
}
