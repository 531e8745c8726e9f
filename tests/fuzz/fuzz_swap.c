/*
 * The HTTP between a sandbox and a host that gets a secret. The input's first byte chooses the kind of connection, and
 * steps follow, each after a "|":
 *
 *   cTEXT, sTEXT   the client or the server sends TEXT
 *   p, e           the server pauses, or ends
 *   f              the client ends
 *   r              a reload takes the first secret from this host
 *
 * In TEXT, "$" is the secret that this host gets and "%" one that it no longer does: stand-ins from the client, and
 * values from the server. "^" is a long run of dots.
 */
#include "tests/fuzz/fuzz.h"

#include "proxy/swap/talk.h"

#define FILLER_BYTES 50000
#define STREAM_MAX_BYTES (256 * KIB)
#define TWO_BYTES 126
#define EIGHT_BYTES 127

enum { IS_TLS = 1, BY_URL = 2, IS_UNPROVEN = 4 };
enum { BOUND, UNBOUND };

/* The first overlaps itself, and the second is as short as a value can be. */
static const char *const values[] = { "QRQRQ!bound-QR", "Z@#Z" };
static const char *const stand_ins[] = { STAND_IN_PREFIX "00000000000000000000000000000000000000",
                                         STAND_IN_PREFIX "11111111111111111111111111111111111111" };

struct stream {
    char *data;
    size_t size, taken;
};

struct trial {
    struct talk talk;
    struct bindings bindings;
    struct stream from_client, from_server, to_client;
    bool client_has_ended;
    enum pace pace;
    secret_set announced; /* for the next bytes to the server */
};

static struct span span_of(const char *text)
{
    return (struct span){ text, strlen(text) };
}

static void add(struct stream *stream, struct span text)
{
    stream->data = must(realloc(stream->data, stream->size + text.size + 1));
    memcpy(stream->data + stream->size, text.at, text.size);
    stream->size += text.size;
}

static struct span untaken(const struct stream *stream)
{
    return (struct span){ stream->data ? stream->data + stream->taken : "", stream->size - stream->taken };
}

static struct span take(struct span *text, size_t size)
{
    const struct span taken = { text->at, MIN(size, text->size) };

    *text = (struct span){ text->at + taken.size, text->size - taken.size };
    return taken;
}

static bool holds(struct span text, size_t which)
{
    return memmem(text.at, text.size, values[which], strlen(values[which])) != NULL;
}

static void require_no_value(struct span text)
{
    REQUIRE(!holds(text, BOUND) && !holds(text, UNBOUND));
}

/* A value goes only in a request's fields, only while it is bound to this host, and only once it has been counted. */
static void to_server(void *context, const void *data, size_t size)
{
    struct trial *trial = context;
    struct span text = { data, size };
    struct http_head head;

    REQUIRE(!trial->talk.trouble && !holds(text, UNBOUND));
    if (trial->talk.state != TALK_IDLE || !trial->announced)
        require_no_value(text);
    if (trial->talk.state != TALK_IDLE)
        return;
    trial->announced = 0;
    if (http_parse_own_request(data, size, trial->talk.is_tls, &head) != (ssize_t)size) {
        REQUIRE(size > HTTP_HEAD_MAX_BYTES);
        return;
    }
    REQUIRE(destination_equals(&head.target, &trial->talk.host));
    require_no_value(span_take_until(&text, '\n'));
    while (text.size > 0) {
        struct span line = span_take_until(&text, '\n');
        require_no_value(span_take_until(&line, ':'));
    }
}

static void to_client(void *trial, const void *data, size_t size)
{
    add(&((struct trial *)trial)->to_client, (struct span){ data, size });
}

static const struct bindings *bindings_now(void *trial)
{
    return &((struct trial *)trial)->bindings;
}

static void count(void *context, secret_set secrets, bool are_sent)
{
    struct trial *trial = context;

    REQUIRE(secrets >> trial->bindings.count == 0);
    if (!are_sent)
        return;
    REQUIRE(secrets == 0 || (secrets == 1U << BOUND && trial->bindings.of[BOUND].value.size > 0));
    trial->announced = secrets;
}

static void misdirected(UNUSED void *trial, UNUSED const struct destination *named)
{
}

/* Each message as the client puts it together. */
static void check_frames(struct span text)
{
    struct stream message = { 0 };

    while (text.size > 0) {
        const uint8_t *header = (const uint8_t *)take(&text, 2).at;
        size_t extra = header[1] == TWO_BYTES ? 2 : header[1] == EIGHT_BYTES ? 8 : 0;
        uint64_t size = extra ? 0 : header[1];
        REQUIRE(header[1] <= EIGHT_BYTES && take(&text, extra).size == extra);
        for (size_t i = 0; i < extra; i++)
            size = size << 8 | header[2 + i];
        REQUIRE(size <= text.size);
        struct span payload = take(&text, size);
        bool is_control = header[0] & 0x08, is_final = header[0] & 0x80;
        if (!is_control)
            add(&message, payload);
        require_no_value(is_control ? payload : untaken(&message));
        if (is_final && !is_control)
            message.taken = message.size;
    }
    free(message.data);
}

/* A body with its framing taken off. On a connection that goes on, it ends just where the bytes do. */
static void check_body(struct body body, struct span text, bool goes_on)
{
    struct stream content = { 0 };

    require_no_value(text);
    while (text.size > 0 && body.state != BODY_DONE) {
        bool is_content = body.plain_bytes > 0;
        ssize_t size = body_scan_piece(&body, text.at, text.size);
        if (size <= 0)
            break; /* a trailer that its stand-ins have made too long */
        struct span piece = take(&text, (size_t)size);
        if (is_content)
            add(&content, piece);
    }
    require_no_value(untaken(&content));
    free(content.data);
    REQUIRE(text.size == 0 || body.state == BODY_TRAILER || (body.state == BODY_DONE && !goes_on));
    REQUIRE(!goes_on || body.state == BODY_DONE || text.size > 0);
}

/* Reads what the client got for one request, as the client would. */
static void check_answer(struct trial *trial)
{
    struct span text = untaken(&trial->to_client);
    struct http_head head;

    trial->to_client.taken = trial->to_client.size;
    while (text.size > 0) {
        ssize_t size = http_parse_response(text.at, text.size, trial->talk.is_head, &head);
        if (size < 0 && head.code == 101)
            size = http_parse_switch(text.at, text.size, &head);
        REQUIRE(size > 0 || head.too_large);
        require_no_value(take(&text, size > 0 ? (size_t)size : HTTP_HEAD_MAX_BYTES));
        if (size < 0)
            return;
        if (head.code == 101) {
            check_frames(text);
            return;
        }
        if (head.code >= 200) {
            check_body(head.body, text, trial->talk.state == TALK_IDLE || trial->talk.state == TALK_NEXT);
            return;
        }
    }
}

static void settle(struct trial *trial)
{
    struct talk *talk = &trial->talk;

    for (size_t up = 1, down = 1; up + down > 0;) {
        up = talk_from_client(talk, untaken(&trial->from_client), trial->client_has_ended);
        down = talk_from_server(talk, untaken(&trial->from_server), trial->pace);
        REQUIRE(up <= untaken(&trial->from_client).size && down <= untaken(&trial->from_server).size);
        trial->from_client.taken += up;
        trial->from_server.taken += down;
        if (talk->state == TALK_IDLE)
            check_answer(trial);
    }
}

static bool is_mark(char letter)
{
    return letter == '$' || letter == '%' || letter == '^';
}

static void expand(struct stream *stream, struct span text, const char *const *secrets)
{
    static char filler[FILLER_BYTES];

    if (!*filler)
        memset(filler, '.', sizeof filler);
    while (text.size > 0 && stream->size < STREAM_MAX_BYTES) {
        size_t plain = 0;
        while (plain < text.size && !is_mark(text.at[plain]))
            plain++;
        add(stream, take(&text, plain));
        if (text.size == 0)
            break;
        char mark = *take(&text, 1).at;
        add(stream, mark == '^' ? (struct span){ filler, sizeof filler } : span_of(secrets[mark == '%']));
    }
}

static void take_step(struct trial *trial, struct span step)
{
    int kind = step.size > 0 ? *take(&step, 1).at : 0;

    if (kind == 'c' && !trial->client_has_ended)
        expand(&trial->from_client, step, stand_ins);
    if (kind == 's' && trial->pace != PACE_ENDED)
        expand(&trial->from_server, step, values);
    if (trial->pace != PACE_ENDED)
        trial->pace = kind == 'e' ? PACE_ENDED : kind == 'p' ? PACE_PAUSED : PACE_GOING;
    trial->client_has_ended |= kind == 'f';
    if (kind == 'r')
        trial->bindings.of[BOUND].value = (struct span){ 0 };
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct talk_calls calls = { to_server, to_client, bindings_now, count, misdirected };
    struct span steps = { (const char *)data, size };
    const int mode = size > 0 ? data[0] : 0;
    struct trial trial = {
        .talk = { .calls = &calls,
                  .context = &trial,
                  .is_tls = mode & IS_TLS,
                  .by_url = (mode & (IS_TLS | BY_URL)) == BY_URL,
                  .trouble = mode & IS_UNPROVEN ? "its certificate is not valid" : NULL },
        .bindings = { 2,
                      { { stand_ins[BOUND], span_of(values[BOUND]), { span_of(values[BOUND]) } },
                        { stand_ins[UNBOUND], { 0 }, { { 0 }, span_of(values[UNBOUND]) } } } },
    };

    REQUIRE(!destination_parse("api.test", strlen("api.test"), mode & IS_TLS ? 443 : 80, &trial.talk.host));
    while (steps.size > 0) {
        take_step(&trial, span_take_until(&steps, '|'));
        const struct span sent = { trial.from_client.data ?: "", trial.from_client.size };
        if (holds(sent, BOUND) || holds(sent, UNBOUND))
            break; /* a client that knows a value can send it anywhere */
        settle(&trial);
    }
    check_answer(&trial);
    talk_clear(&trial.talk);
    free(trial.from_client.data);
    free(trial.from_server.data);
    free(trial.to_client.data);
    return 0;
}
