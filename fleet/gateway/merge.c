#include "fleet/gateway/merge.h"

#include "client/cli/base/fields.h"

static int by_opening(const void *left, const void *right)
{
    int64_t one = get_integer(*(struct json_object *const *)left, "opened_at");
    int64_t other = get_integer(*(struct json_object *const *)right, "opened_at");

    return (one > other) - (one < other);
}

static int by_name(const void *left, const void *right)
{
    struct json_object *one = *(struct json_object *const *)left, *other = *(struct json_object *const *)right;

    return strcmp(text_or(one, "name", ""), text_or(other, "name", ""))
               ?: strcmp(text_or(one, "key_name", ""), text_or(other, "key_name", ""));
}

static bool is_claimed(const void *image)
{
    return get_field(*(struct json_object *const *)image, "claimed_digest") != NULL;
}

static int by_name_then_newest(const void *left, const void *right)
{
    int64_t one = get_integer(*(struct json_object *const *)left, "made_us");
    int64_t other = get_integer(*(struct json_object *const *)right, "made_us");

    return by_name(left, right) ?: (one < other) - (one > other) ?: is_claimed(left) - is_claimed(right);
}

/* Each host numbers its own sessions. So the next page starts at the least `next`, and what comes twice is left out. */
static void add_sessions(struct json_object *merged, struct json_object *result, struct json_object *listed)
{
    struct json_object *all = ensure_array(merged, "sessions"), *page = get_field(result, "sessions");

    for (size_t i = 0; i < list_length(page); i++) {
        struct json_object *session = json_object_array_get_idx(page, i);
        if (get_field(listed, text_or(session, "session", "")))
            continue;
        put_bool(listed, text_or(session, "session", ""), true);
        json_object_array_add(all, json_object_get(session));
    }
    if (get_field(result, "next") &&
        (!get_field(merged, "next") || get_integer(result, "next") < get_integer(merged, "next")))
        put_integer(merged, "next", get_integer(result, "next"));
}

/* The key's storage is each host's own, and the fullest is the one that will refuse first. */
static void add_images(struct json_object *merged, struct json_object *result)
{
    struct json_object *storage = get_field(result, "storage"), *fullest = get_field(merged, "storage");

    list_extend(ensure_array(merged, "images"), get_field(result, "images"));
    if (!fullest || get_integer(storage, "used_bytes") > get_integer(fullest, "used_bytes"))
        put_field(merged, "storage", json_object_get(storage));
}

static void keep_newest_images(struct json_object *merged)
{
    auto_json struct json_object *all = json_object_get(get_field(merged, "images"));
    struct json_object *newest = put_array(merged, "images"), *last = NULL;

    json_object_array_sort(all, by_name_then_newest);
    for (size_t i = 0; i < get_length(all); i++) {
        struct json_object *image = json_object_array_get_idx(all, i);
        if (i == 0 || by_name(&last, &image) != 0)
            json_object_array_add(newest, json_object_get(image));
        last = image;
    }
}

static void add_removal(struct json_object *merged, struct json_object *result)
{
    bool in_use = json_object_get_boolean(get_field(merged, "in_use"));

    put_string(merged, "name", get_string(result, "name"));
    put_string(merged, "digest", get_string(result, "digest"));
    put_bool(merged, "in_use", in_use || json_object_get_boolean(get_field(result, "in_use")));
}

/* These only say that the host has nothing to add. Any other would leave the answer silently incomplete. */
static bool is_harmless(struct json_object *answer)
{
    return strcmp(answer_reason(answer), reason_name(REASON_UNKNOWN_IMAGE)) == 0 ||
           strcmp(answer_reason(answer), reason_name(REASON_UNKNOWN_KEY)) == 0 ||
           strcmp(answer_reason(answer), reason_name(REASON_SHUTTING_DOWN)) == 0;
}

struct json_object *merge_answers(const struct survey *survey, enum action_kind action, struct json_object *listed)
{
    auto_json struct json_object *whole = must(json_object_new_object());
    struct json_object *merged = put_object(whole, "result"), *refusal = NULL;

    for (size_t i = 0; i < survey->count; i++) {
        struct json_object *answer = survey->replies[i].answer, *result = get_field(answer, "result");

        if (get_field(answer, "error") && !is_harmless(answer))
            return json_object_get(answer);
        if (get_field(answer, "error"))
            refusal = answer;
        else if (result && action == ACTION_LIST)
            add_sessions(merged, result, listed);
        else if (result)
            (action == ACTION_IMAGES ? add_images : add_removal)(merged, result);
    }
    if (get_length(merged) == 0)
        return json_object_get(refusal);
    if (action == ACTION_LIST)
        json_object_array_sort(get_field(merged, "sessions"), by_opening);
    if (action == ACTION_IMAGES)
        keep_newest_images(merged);
    return json_object_get(whole);
}
