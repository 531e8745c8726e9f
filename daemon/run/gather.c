#include "daemon/run/gather.h"

static struct json_object *array_at(struct json_object **slot)
{
    return *slot ? *slot : (*slot = must(json_object_new_array()));
}

static struct json_object *files_of(struct gather *gather)
{
    return gather->files ? gather->files : (gather->files = must(json_object_new_object()));
}

static void drop_open_file(struct gather *gather)
{
    if (gather->contents)
        evbuffer_free(gather->contents);
    gather->contents = NULL;
}

static void keep_digest(struct gather *gather)
{
    char sha256[SHA256_HEX_BYTES];

    if (!gather->digests)
        gather->digests = must(json_object_new_object());
    struct json_object *digest = put_object(gather->digests, gather->open.path);
    digest_hex(&gather->digest, sha256);
    put_string(digest, "sha256", sha256);
    put_integer(digest, "size", (int64_t)gather->digest.size);
}

static void close_file(struct gather *gather)
{
    if (!gather->contents)
        return;
    struct json_object *file = put_object(files_of(gather), gather->open.path);
    size_t size = evbuffer_get_length(gather->contents);
    put_bytes(file, "data", size > 0 ? must(evbuffer_pullup(gather->contents, -1)) : "", size);
    put_bool(file, "executable", gather->open.executable);
    keep_digest(gather);
    drop_open_file(gather);
}

static void add_omission(struct gather *gather, const char *path, enum omission why)
{
    struct json_object *omission = append_object(array_at(&gather->omitted));

    put_string(omission, "path", path);
    put_string(omission, "reason", omission_names[why]);
}

static int take_entry(struct gather *gather, const struct limits *limits, const struct path_entry *entry)
{
    if (entry->kind == ENTRY_OMITTED && entry->omission == OMIT_UNREADABLE &&
        strcmp(entry->path, gather->open.path) == 0)
        drop_open_file(gather);
    close_file(gather);
    if (entry->kind == ENTRY_OMITTED) {
        if (get_length(gather->omitted) < ENTRY_MAX_OMITTED)
            add_omission(gather, entry->path, entry->omission);
        return 0;
    }
    gather->name_bytes += entry_name_cost(entry->path);
    if (gather->name_bytes > ENTRY_NAMES_MAX_BYTES ||
        (entry->kind == ENTRY_FILE ? ++gather->file_count > limits->of[LIMIT_COLLECT_FILES]
                                   : ++gather->change_count > ENTRY_MAX_CHANGES))
        return -1;
    if (entry->kind == ENTRY_FILE) {
        gather->open = *entry;
        gather->digest = (struct digest){ 0 };
        gather->contents = must(evbuffer_new());
    } else {
        append_string(array_at(&gather->changes[entry->kind]), entry->path);
    }
    return 0;
}

int gather_take(struct gather *gather, const struct limits *limits, const union report *report, size_t size)
{
    switch (report->type) {
    case MESSAGE_ENTRY:
        return take_entry(gather, limits, &report->entry);
    case MESSAGE_DATA:
        size -= offsetof(struct data, bytes);
        gather->bytes += size;
        if (!gather->contents || gather->bytes > limits->of[LIMIT_COLLECT_BYTES])
            return -1;
        digest_add(&gather->digest, report->data.bytes, size);
        return evbuffer_add(gather->contents, report->data.bytes, size);
    case MESSAGE_DONE:
        close_file(gather);
        gather->done = report->done;
        return 0;
    default:
        return -1;
    }
}

void gather_into_result(struct gather *gather, bool expected, bool overlay, struct json_object *result)
{
    static const char *const change_names[] = {
        [ENTRY_ADDED] = "added", [ENTRY_CHANGED] = "changed", [ENTRY_DELETED] = "deleted"
    };

    if (expected && gather->done.type == 0)
        add_omission(gather, gather->contents ? gather->open.path : ".", OMIT_INTERRUPTED);
    put_field(result, "files", json_object_get(files_of(gather)));
    put_field(result, "omitted", json_object_get(array_at(&gather->omitted)));
    put_integer(result, "omitted_count", (int64_t)MAX(gather->done.omitted_count, get_length(gather->omitted)));
    if (!overlay)
        return;
    struct json_object *changes = put_object(result, "changes");
    for (int kind = ENTRY_ADDED; kind <= ENTRY_DELETED; kind++)
        put_field(changes, change_names[kind], json_object_get(array_at(&gather->changes[kind])));
    put_bool(changes, "complete", gather->done.changes_complete);
}

void gather_clear(struct gather *gather)
{
    drop_open_file(gather);
    json_object_put(gather->files);
    json_object_put(gather->digests);
    json_object_put(gather->omitted);
    for (size_t i = 0; i < COUNT(gather->changes); i++)
        json_object_put(gather->changes[i]);
}
