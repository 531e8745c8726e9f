#include "daemon/core/command/sink.h"

static void drop_start(UNUSED void *context)
{
}

static void drop_output(UNUSED void *context, UNUSED const char *stream, UNUSED const void *data, UNUSED size_t size)
{
}

static bool never(UNUSED void *context)
{
    return false;
}

static void drop_error(UNUSED void *context, UNUSED const struct error *error)
{
}

static void drop_result(UNUSED void *context, struct json_object *result)
{
    json_object_put(result);
}

static const struct sink_calls dropping = {
    drop_start, drop_output, never, never, drop_error, drop_result, drop_error
};

const struct sink no_sink = { &dropping, NULL };
