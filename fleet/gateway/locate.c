#include "fleet/gateway/locate.h"

#include "client/cli/base/fields.h"

#include <search.h>
#include <stdio.h>

#define MAX_UNUSED 16384
#define FRESH_MS 2000 /* a host's own clients can change its images too, and its agent hears of that late */

static const char *const subject_names[] = { "session", "image" };

static int by_name(const void *left, const void *right)
{
    const struct location_name *one = left, *other = right;

    return (int)one->subject - (int)other->subject ?: strcmp(one->key, other->key) ?: strcmp(one->name, other->name);
}

struct location *location_hold(struct locator *locator, enum subject subject, const char *key, const char *name)
{
    struct location_name wanted = { subject };

    (void)snprintf(wanted.key, sizeof wanted.key, "%s", key);
    (void)snprintf(wanted.name, sizeof wanted.name, "%s", name);
    struct location **found = tfind(&wanted, &locator->by_name, by_name), *location = found ? *found : NULL;
    if (!location) {
        location = must(malloc(sizeof *location));
        *location = (struct location){ wanted, .locator = locator };
        must(tsearch(location, &locator->by_name, by_name));
    } else if (location->users == 0) {
        TAILQ_REMOVE(&locator->unused, location, link);
        locator->unused_count--;
    }
    location->users++;
    return location;
}

void location_forget(struct location *location)
{
    json_object_put(location->found);
    free(location->holders);
    location->found = NULL;
    location->holders = NULL;
    location->holder_count = location->asked_us = location->answered_us = 0;
    location->is_ambiguous = false;
}

void location_drop(struct location *location)
{
    if (!location || --location->users > 0)
        return;
    struct locator *locator = location->locator;
    survey_free(location->survey);
    location->survey = NULL;
    if (location->found) {
        TAILQ_INSERT_TAIL(&locator->unused, location, link);
        if (++locator->unused_count <= MAX_UNUSED)
            return;
        location = TAILQ_FIRST(&locator->unused);
        TAILQ_REMOVE(&locator->unused, location, link);
        locator->unused_count--;
    }
    tdelete(location, &locator->by_name, by_name);
    location_forget(location);
    free(location);
}

void location_add_holder(struct location *location, uint64_t address)
{
    if (location_has(location, address))
        return;
    location->holders = must(reallocarray(location->holders, location->holder_count + 1, sizeof address));
    location->holders[location->holder_count++] = address;
}

static bool is_true(struct json_object *object, const char *name)
{
    return json_object_get_boolean(get_field(object, name));
}

/* As one daemon chooses: a session by its whole name before its id's beginning, and a key's own image first. */
static int rank(enum subject subject, struct json_object *found)
{
    return subject == SUBJECT_SESSION ? 2 * is_true(found, "exact") + is_true(found, "open")
                                      : !is_true(found, "shared");
}

static bool is_better(enum subject subject, struct json_object *one, struct json_object *other)
{
    if (rank(subject, one) != rank(subject, other))
        return rank(subject, one) > rank(subject, other);
    return subject == SUBJECT_SESSION ? get_integer(one, "age_us") < get_integer(other, "age_us")
                                      : get_integer(one, "made_us") > get_integer(other, "made_us");
}

static struct json_object *found_in(const struct location *location, const struct reply *reply)
{
    return get_field(get_field(reply->answer, "result"), subject_names[location->of.subject]);
}

static void weigh(struct location *location, const struct reply *reply)
{
    struct json_object *found = found_in(location, reply), *best = location->found;
    bool is_exact = is_true(best, "exact");

    if (location->of.subject == SUBJECT_IMAGE) {
        if (has_text(found, "digest", text_or(best, "digest", "")))
            location_add_holder(location, reply->address);
    } else if (found && found == best) {
        location_add_holder(location, reply->address);
    } else if (found && rank(SUBJECT_SESSION, found) == rank(SUBJECT_SESSION, best)) {
        location->is_ambiguous |= !is_exact || is_true(best, "open");
    } else if (strstr(text_or(get_field(reply->answer, "error"), "message", ""), "could mean")) {
        location->is_ambiguous |= !is_exact;
    }
}

static void on_surveyed(void *context)
{
    struct location *location = context;
    struct survey *survey = location->survey;
    struct json_object *best = NULL;

    for (size_t i = 0; i < survey->count; i++) {
        struct json_object *found = found_in(location, &survey->replies[i]);
        if (found && (!best || is_better(location->of.subject, found, best)))
            best = found;
    }
    /* A session that we sent to a host after asking may not be among the answers. */
    if (location->asked_us < location->survey_us) {
        location_forget(location);
        location->found = json_object_get(best);
        for (size_t i = 0; i < survey->count; i++)
            weigh(location, &survey->replies[i]);
        location->asked_us = location->survey_us;
        location->answered_us = monotonic_us();
        location->epoch = location->survey_epoch;
    }
    survey_free(survey);
    location->survey = NULL;
    location->locator->changed(location->locator->context);
}

static void ask(struct location *location)
{
    auto_json struct json_object *params = must(json_object_new_object());

    put_string(params, "key", location->of.key);
    put_string(params, subject_names[location->of.subject], location->of.name);
    location->survey_us = monotonic_us();
    location->survey_epoch = location->locator->hosts->image_epoch;
    location->survey = survey_start(location->locator->hosts, "locate", params, on_surveyed, location);
}

static bool can_be_used(const struct location *location, uint64_t since_us, bool may_be_old)
{
    bool is_fresh = location->answered_us && monotonic_us() - location->answered_us < FRESH_MS * US_A_MS;
    bool is_held = location_holder(location) != NULL;

    if (location->holder_count > 0 && !is_held)
        return false;
    if (is_fresh && location->asked_us >= since_us)
        return true;
    if (location->of.subject == SUBJECT_IMAGE)
        return is_held && is_fresh && location->epoch == location->locator->hosts->image_epoch;
    return may_be_old && is_held && location_is_open(location) && !location->is_ambiguous;
}

bool location_is_known(struct location *location, uint64_t since_us, bool may_be_old)
{
    if (can_be_used(location, since_us, may_be_old))
        return true;
    if (!location->survey)
        ask(location);
    return false;
}

bool location_has(const struct location *location, uint64_t address)
{
    for (size_t i = 0; i < location->holder_count; i++)
        if (location->holders[i] == address)
            return true;
    return false;
}

/* From a random start, so that copies are spread over their sources. */
struct host *location_holder(const struct location *location)
{
    size_t count = location->holder_count, start = count > 1 ? monotonic_us() % count : 0;
    struct host *late = NULL;

    for (size_t i = 0; i < count; i++) {
        struct host *host = hosts_by_address(location->locator->hosts, location->holders[(start + i) % count]);
        if (host && !host_is_late(host))
            return host;
        late = host ?: late;
    }
    return late;
}

bool location_is_open(const struct location *location)
{
    return is_true(location->found, "exact") && is_true(location->found, "open");
}

void location_set_session(struct location *location, uint64_t address)
{
    location_forget(location);
    location->found = must(json_object_new_object());
    put_bool(location->found, "exact", true);
    put_bool(location->found, "open", true);
    location_add_holder(location, address);
    location->asked_us = location->answered_us = monotonic_us();
}
