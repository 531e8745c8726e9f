/* Writing JSON-RPC calls to a host's channel. */
#pragma once

#include "fleet/net/channel.h"
#include "proto/json/json.h"

/* `id` is 0 for the channel's own call, and above that for a side call. */
void remote_send(struct channel *channel, enum message_kind kind, int64_t id, const char *method,
                 struct json_object *params);

/* Takes the id off the front of a MESSAGE_SIDE_ANSWER. Returns 0 if it has none. */
int64_t remote_take_id(struct text *answer);

/* Whether it is the last line that a host sends on a channel. */
static inline bool message_is_last(enum message_kind kind)
{
    return kind != MESSAGE_NOTIFICATION && kind != MESSAGE_SIDE_ANSWER;
}

/* For a channel whose owner writes too little to congest it. */
void remote_ignore_drained(void *owner);
