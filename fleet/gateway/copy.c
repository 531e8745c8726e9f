#include "fleet/gateway/copy.h"

#include "client/cli/base/fields.h"
#include "client/cli/print/terminal.h"
#include "fleet/gateway/remote.h"
#include "proto/wire/fleet.h"

#include <event2/buffer.h>
#include <stdio.h>

#define MAX_RUNNING 4
#define PIECE_BYTES (512 * KIB)
#define RETRY_MS 5000

struct copy {
    LIST_ENTRY(copy) link;
    struct copies *set;
    struct location *image;
    struct json_object *found; /* the image as it was when we began */
    uint64_t target, failed_us;
    char source_key[KEY_PEM_BYTES], target_name[AUDIENCE_MAX_BYTES + 1];
    struct channel *export, *import;
    struct evbuffer *archive;    /* what has come, and is not yet sent on */
    struct json_object *receipt; /* of the export, once it has ended */
    char run[RUN_ID_BYTES];      /* of the import, once it has started */
    bool is_writing;             /* a stdin call is unanswered, or the last has been sent */
    struct error error;
};

static void copy_free(struct copy *copy)
{
    LIST_REMOVE(copy, link);
    location_drop(copy->image);
    json_object_put(copy->found);
    json_object_put(copy->receipt);
    evbuffer_free(copy->archive);
    free(copy);
}

/* `cause` is NULL if it worked. */
static void end(struct copy *copy, const char *cause)
{
    struct copies *set = copy->set;

    channel_close(copy->export, false);
    channel_close(copy->import, true);
    set->running--;
    if (cause) {
        error_set(&copy->error, REASON_BUSY, "the image \"%s\" cannot be copied to the host %s: %s",
                  copy->image->of.name, copy->target_name, cause);
        say("%s", copy->error.message);
        evbuffer_drain(copy->archive, evbuffer_get_length(copy->archive));
        copy->failed_us = monotonic_us();
        set->failed++;
    } else {
        if (has_text(copy->image->found, "digest", text_or(copy->found, "digest", "")))
            location_add_holder(copy->image, copy->target);
        set->done++;
        copy_free(copy);
    }
    set->changed(set->context);
}

static void write_next(struct copy *copy)
{
    size_t size = MIN(evbuffer_get_length(copy->archive), PIECE_BYTES);

    if (copy->export)
        channel_pause(copy->export, evbuffer_get_length(copy->archive) > 2 * PIECE_BYTES);
    if (!*copy->run || copy->is_writing || (size == 0 && !copy->receipt))
        return;
    auto_json struct json_object *params = must(json_object_new_object());
    put_string(params, "run", copy->run);
    if (size > 0) {
        put_bytes(params, "data", evbuffer_pullup(copy->archive, (ssize_t)size), size);
        evbuffer_drain(copy->archive, size);
    } else {
        put_bool(params, "eof", true);
        put_field(params, "receipt", json_object_get(copy->receipt));
        put_string(params, "receipt_key", copy->source_key);
    }
    copy->is_writing = true;
    remote_send(copy->import, MESSAGE_SIDE_CALL, size > 0 ? 1 : 2, "stdin", params);
}

/* NULL if the job made or exported an image. */
static const char *failure_in(struct json_object *answer)
{
    struct json_object *result = get_field(answer, "result");

    if (get_field(result, "image") && get_field(result, "receipt"))
        return NULL;
    return text_or(get_field(answer, "error") ?: get_field(result, "failure"), "message", "a daemon has gone");
}

static void on_export_line(void *context, enum message_kind kind, struct text line)
{
    struct copy *copy = context;
    bool is_json = kind == MESSAGE_ANSWER || (kind == MESSAGE_NOTIFICATION && text_take(&line, "{"));
    auto_json struct json_object *message = is_json ? answer_parse(line) : NULL;
    struct json_object *params = get_field(message, "params");
    struct bytes data = { 0 };
    struct error ignored;

    if (message_is_last(kind) && failure_in(message)) {
        end(copy, failure_in(message));
        return;
    }
    if (message_is_last(kind)) {
        copy->receipt = json_object_get(get_field(get_field(message, "result"), "receipt"));
        channel_close(copy->export, true);
        copy->export = NULL;
    } else if (has_text(params, "stream", "stdout") &&
               field_bytes(params, "", "data", MESSAGE_MAX_BYTES, &data, &ignored) > 0) {
        evbuffer_add(copy->archive, data.data, data.size);
        free(data.data);
    }
    write_next(copy);
}

static void on_import_line(void *context, enum message_kind kind, struct text line)
{
    struct copy *copy = context;

    if (message_is_last(kind)) {
        auto_json struct json_object *answer = kind == MESSAGE_ANSWER ? answer_parse(line) : NULL;
        end(copy, failure_in(answer));
        return;
    }
    if (kind == MESSAGE_SIDE_ANSWER) {
        /* After a refusal, the import's own answer says why. */
        copy->is_writing = remote_take_id(&line) != 1 || !text_starts(line, "\"result\"");
    } else if (text_take(&line, NOTIFICATION_START "started\",")) {
        auto_json struct json_object *rest = answer_parse(line);
        (void)snprintf(copy->run, sizeof copy->run, "%s", text_or(get_field(rest, "params"), "run", ""));
    }
    write_next(copy);
}

static void on_export_closed(void *context, UNUSED bool finished)
{
    ((struct copy *)context)->export = NULL;
    end(context, "the host that has it went silent");
}

static void on_import_closed(void *context, UNUSED bool finished)
{
    ((struct copy *)context)->import = NULL;
    end(context, "that host went silent");
}

static const struct channel_handlers export_handlers = { on_export_line, remote_ignore_drained, on_export_closed };
static const struct channel_handlers import_handlers = { on_import_line, remote_ignore_drained, on_import_closed };

static void ask_for_half(const struct copy *copy, struct channel *channel, const char *action,
                         struct json_object *envelope)
{
    static const char *const described[] = { "digest", "base", "made_us" };
    auto_json struct json_object *params = must(json_object_new_object());

    json_object_object_foreach(envelope, name, value)
        put_field(params, name, json_object_get(value));
    struct json_object *half = put_object(params, FLEET_COPY_FIELD);
    put_string(half, "action", action);
    for (size_t i = 0; i < COUNT(described); i++)
        put_field(half, described[i], json_object_get(get_field(copy->found, described[i])));
    remote_send(channel, MESSAGE_CALL, 0, "image", params);
}

void copy_start(struct copies *copies, struct location *image, const struct host *target, struct json_object *envelope)
{
    const struct host *source = location_holder(image);

    if (!source || copies->running == MAX_RUNNING)
        return;
    struct copy *copy = must(malloc(sizeof *copy));
    *copy = (struct copy){ .set = copies,
                           .image = location_hold(image->locator, SUBJECT_IMAGE, image->of.key, image->of.name),
                           .found = json_object_get(image->found),
                           .target = target->presence.address,
                           .archive = must(evbuffer_new()) };
    LIST_INSERT_HEAD(&copies->all, copy, link);
    copies->running++;
    public_key_to_pem(&source->presence.key, copy->source_key);
    memcpy(copy->target_name, target->presence.audience, sizeof copy->target_name);
    copy->export = channel_open(copies->hosts->channels, source->presence.address, &export_handlers, copy);
    copy->import = channel_open(copies->hosts->channels, copy->target, &import_handlers, copy);
    ask_for_half(copy, copy->export, "export", envelope);
    ask_for_half(copy, copy->import, "import", envelope);
}

enum copy_state copy_state(const struct copies *copies, const struct location *image, uint64_t target,
                           struct error *why)
{
    const struct copy *copy;

    if (json_object_get_boolean(get_field(image->found, "shared"))) {
        if (why)
            error_set(why, REASON_BUSY,
                      "the image \"%s\" is only on hosts that take no new work, and is copied only for its owner's "
                      "requests",
                      image->of.name);
        return COPY_FAILED;
    }
    LIST_FOREACH(copy, &copies->all, link) {
        if (copy->image != image || copy->target != target)
            continue;
        if (copy->failed_us && why)
            *why = copy->error;
        return copy->failed_us ? COPY_FAILED : COPY_RUNNING;
    }
    return COPY_NONE;
}

void copies_review(struct copies *copies)
{
    for (struct copy *copy = LIST_FIRST(&copies->all), *next; copy; copy = next) {
        next = LIST_NEXT(copy, link);
        if (copy->failed_us && monotonic_us() - copy->failed_us > RETRY_MS * US_A_MS)
            copy_free(copy);
    }
}
