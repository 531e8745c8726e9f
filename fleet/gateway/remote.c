#include "fleet/gateway/remote.h"

#include <ctype.h>

#define ID_MAX_DIGITS 18

void remote_send(struct channel *channel, enum message_kind kind, int64_t id, const char *method,
                 struct json_object *params)
{
    auto_json struct json_object *call = must(json_object_new_object());
    struct text line;

    put_string(call, "jsonrpc", "2.0");
    put_integer(call, "id", id);
    put_string(call, "method", method);
    put_field(call, "params", json_object_get(params));
    line.data = json_text(call, &line.size);
    channel_write(channel, kind, line);
}

int64_t remote_take_id(struct text *answer)
{
    int64_t id = 0;

    for (int i = 0; i < ID_MAX_DIGITS && answer->size > 0 && isdigit((unsigned char)*answer->data); i++) {
        id = id * 10 + (*answer->data++ - '0');
        answer->size--;
    }
    return text_take(answer, ",") ? id : 0;
}

void remote_ignore_drained(UNUSED void *owner)
{
}
