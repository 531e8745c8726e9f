#include "fleet/gateway/answer.h"

#include "proto/messages/report.h"

#define OUTCOME_FIELD "\"outcome\":\""
#define HEAD_BYTES 256

struct json_object *answer_lost_result(const struct signed_part *request, const char *cgroup)
{
    static const char *const unknown[] = { "exit_code", "signal", "exec_errno", "killed_by", "receipt" };
    static const char *const figures[] = { "wall_us", "cpu_us", "memory_peak_bytes", "rss_peak_bytes" };
    struct json_object *result = must(json_object_new_object());

    put_string(result, "run", request->id);
    put_string(result, "key", request->key);
    put_string(result, "outcome", outcome_names[OUTCOME_LOST]);
    for (size_t i = 0; i < COUNT(unknown); i++)
        put_string(result, unknown[i], NULL);
    struct json_object *usage = put_object(result, "usage");
    for (size_t i = 0; i < COUNT(figures); i++)
        put_integer(usage, figures[i], 0);
    put_string(result, "stdout", "");
    put_string(result, "stderr", "");
    put_bool(result, "output_truncated", false);
    put_object(result, "files");
    put_array(result, "omitted");
    put_integer(result, "omitted_count", 0);
    put_object(result, "limits");
    put_object(result, "controls");
    put_array(result, "denied");
    put_bool(result, "built_ahead", false);
    put_string(result, "cgroup", cgroup);
    return result;
}

struct json_object *answer_lost_data(void)
{
    struct json_object *data = must(json_object_new_object());

    put_string(data, "state", "lost");
    return data;
}

int answer_outcome(struct text answer)
{
    const char *field = memmem(answer.data, MIN(answer.size, HEAD_BYTES), OUTCOME_FIELD, strlen(OUTCOME_FIELD));

    for (int i = 0; field && i < OUTCOME_COUNT; i++) {
        struct text rest = { field, answer.size - (size_t)(field - answer.data) };
        if (text_take(&rest, OUTCOME_FIELD) && text_take(&rest, outcome_names[i]) && text_starts(rest, "\""))
            return i;
    }
    return -1;
}

int answer_reason_number(struct json_object *answer)
{
    for (int i = 0; i < REASON_COUNT; i++)
        if (strcmp(answer_reason(answer), reason_name(i)) == 0)
            return i;
    return -1;
}
