#include "fleet/gateway/survey.h"

#include "fleet/gateway/remote.h"
#include "fleet/wire/call.h"

static void on_finish(EVENT_ARGUMENTS(context))
{
    struct survey *survey = context;

    survey->done(survey->context);
}

static void count_down(struct survey *survey)
{
    if (--survey->awaited == 0)
        event_active(survey->finish, 0, 0);
}

static void on_closed(void *context, UNUSED bool finished)
{
    struct reply *reply = context;

    reply->channel = NULL;
    count_down(reply->survey);
}

static void on_line(void *context, enum message_kind kind, struct text line)
{
    struct reply *reply = context;

    if (!message_is_last(kind))
        return;
    reply->answer = kind == MESSAGE_ANSWER ? answer_parse(line) : NULL;
    channel_close(reply->channel, true);
    on_closed(reply, true);
}

static const struct channel_handlers handlers = { on_line, remote_ignore_drained, on_closed };

struct survey *survey_start(const struct hosts *hosts, const char *method, struct json_object *params,
                            void (*done)(void *context), void *context)
{
    struct survey *survey = must(calloc(1, sizeof *survey + hosts->count * sizeof *survey->replies));
    const struct host *host;

    survey->done = done;
    survey->context = context;
    survey->finish = must(event_new(hosts->channels->base, -1, 0, on_finish, survey));
    LIST_FOREACH(host, &hosts->all, link) {
        if (!host_is_up(host))
            continue;
        struct reply *reply = &survey->replies[survey->count++];
        uint64_t address = host->presence.address;
        *reply = (struct reply){ survey, channel_open(hosts->channels, address, &handlers, reply), address };
        remote_send(reply->channel, MESSAGE_CALL, 0, method, params);
    }
    survey->awaited = survey->count + 1;
    count_down(survey);
    return survey;
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    for (size_t i = 0; i < survey->count; i++) {
        channel_close(survey->replies[i].channel, false);
        json_object_put(survey->replies[i].answer);
    }
    event_free(survey->finish);
    free(survey);
}
