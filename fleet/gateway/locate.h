/* Which hosts have a key's session or image. The hosts are asked, so a gateway needs no memory of its own. */
#pragma once

#include "fleet/gateway/survey.h"
#include "fleet/wire/call.h"

enum subject { SUBJECT_SESSION, SUBJECT_IMAGE };

struct location {
    struct location_name {
        enum subject subject;
        char key[SHA256_HEX_BYTES], name[IMAGE_NAME_MAX_BYTES + 1];
    } of;
    TAILQ_ENTRY(location) link; /* while nobody uses it */
    struct locator *locator;
    unsigned users;

    struct json_object *found; /* as the daemon's `locate` describes it; NULL if no host has it */
    uint64_t *holders;
    size_t holder_count;
    bool is_ambiguous;
    uint64_t asked_us, answered_us, epoch;

    struct survey *survey;
    uint64_t survey_us, survey_epoch;
};

struct locator {
    struct hosts *hosts;
    void (*changed)(void *context);
    void *context;
    void *by_name;
    TAILQ_HEAD(, location) unused;
    size_t unused_count;
};

struct location *location_hold(struct locator *locator, enum subject subject, const char *key, const char *name);
void location_drop(struct location *location); /* which may be NULL */

/*
 * Whether it can be relied on for a call that came at `since_us`. If not, the hosts are asked. `may_be_old`: the call
 * will be refused if the session is no longer there, so an old answer does no harm.
 */
bool location_is_known(struct location *location, uint64_t since_us, bool may_be_old);

bool location_has(const struct location *location, uint64_t address);
/* One that is up, or NULL. */
struct host *location_holder(const struct location *location);
/* Whether it is an open session that has just this id or name. */
bool location_is_open(const struct location *location);

void location_add_holder(struct location *location, uint64_t address);
void location_set_session(struct location *location, uint64_t address);
void location_forget(struct location *location);
