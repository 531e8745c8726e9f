#include "daemon/core/rpc/pair_answer.h"

#include "daemon/core/rpc/outbox.h"

#include <event2/buffer.h>

struct pair_answer *pair_answer_new(struct call *call)
{
    struct pair_answer *answer = must(calloc(1, sizeof *answer));

    answer->call = call_keep(call);
    answer->awaited = COUNT(answer->results);
    return answer;
}

static void answer_free(struct pair_answer *answer)
{
    for (size_t i = 0; i < COUNT(answer->results); i++)
        if (answer->results[i])
            evbuffer_free(answer->results[i]);
    json_object_put(answer->call.id);
    free(answer);
}

static void send_results(struct pair_answer *answer, const char *key_id)
{
    struct connection *connection = answer->call.connection;
    struct evbuffer *text = must(evbuffer_new());
    uint64_t mark = outbox_mark(connection);

    if (evbuffer_add_printf(text, "{\"ended_first\":\"%s\",\"first\":",
                            answer->ended_us[1] < answer->ended_us[0] ? "second" : "first") < 0 ||
        evbuffer_add_buffer(text, answer->results[0]) < 0 || evbuffer_add_printf(text, ",\"second\":") < 0 ||
        evbuffer_add_buffer(text, answer->results[1]) < 0 || evbuffer_add_printf(text, "}") < 0)
        abort();
    reply_result_text(&answer->call, text);
    outbox_charge(connection, mark, key_id);
    evbuffer_free(text);
}

void pair_answer_finish(struct pair_answer *answer, bool is_second, struct evbuffer *result, uint64_t ended_us,
                        const char *key_id)
{
    answer->results[is_second] = result;
    answer->ended_us[is_second] = ended_us;
    if (--answer->awaited > 0)
        return;
    if (answer->call.connection)
        send_results(answer, key_id);
    answer_free(answer);
}

/* Only when both are gone, so that the same two can be sent again at once. */
void pair_answer_refuse(struct pair_answer *answer, const struct error *error)
{
    if (--answer->awaited > 0)
        return;
    reply_refusal(&answer->call, error);
    answer_free(answer);
}
