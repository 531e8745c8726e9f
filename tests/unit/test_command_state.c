#include "daemon/core/command/state.h"
#include "tests/unit/unit.h"

struct step {
    enum command_event event;
    enum command_state state;
    enum command_action action;
};

// clang-format off
#define STARTED { ON_START, COMMAND_STARTING, DO_PREPARE }
#define RELEASED STARTED, { ON_RELEASE, COMMAND_RUNNING, DO_RELEASE }
#define FLUSHED { ON_OUTPUT_END, COMMAND_SETTLING, DO_SETTLE }, { ON_GONE, COMMAND_FINISHED, DO_FINISH }

static const struct {
    const char *name;
    struct step steps[12];
} paths[] = {
    { "refused in the queue", { { ON_REFUSAL, COMMAND_REFUSED, DO_REFUSE } } },
    { "cancelled in the queue", { { ON_STOP, COMMAND_REFUSED, DO_REFUSE } } },
    { "refused by the monitor", { STARTED, { ON_REFUSAL, COMMAND_REFUSED, DO_REFUSE } } },
    { "cancelled before release", {
        STARTED,
        { ON_STOP, COMMAND_REFUSED, DO_REFUSE },
        { ON_RELEASE, COMMAND_REFUSED, DO_NOTHING } } },
    { "exits", { RELEASED, { ON_VERDICT, COMMAND_FLUSHING, DO_FLUSH }, FLUSHED } },
    { "stopped twice", {
        RELEASED,
        { ON_STOP, COMMAND_STOPPING, DO_ASK_TO_STOP },
        { ON_STOP, COMMAND_STOPPING, DO_NOTHING },
        { ON_VERDICT, COMMAND_FLUSHING, DO_FLUSH },
        FLUSHED } },
    { "files", {
        RELEASED,
        { ON_VERDICT_WITH_FILES, COMMAND_COLLECTING, DO_COLLECT },
        { ON_FILE_REPORT, COMMAND_COLLECTING, DO_TAKE_FILE_REPORT },
        { ON_FILES_END, COMMAND_FLUSHING, DO_FLUSH },
        FLUSHED } },
    { "stopped twice among its files", {
        RELEASED,
        { ON_VERDICT_WITH_FILES, COMMAND_COLLECTING, DO_COLLECT },
        { ON_STOP, COMMAND_COLLECTING_STOPPED, DO_HURRY },
        { ON_STOP, COMMAND_COLLECTING_STOPPED, DO_NOTHING },
        { ON_FILE_REPORT, COMMAND_COLLECTING_STOPPED, DO_TAKE_FILE_REPORT },
        { ON_FILES_END, COMMAND_FLUSHING, DO_FLUSH },
        FLUSHED } },
    { "killed by the backstop", { RELEASED, { ON_GONE, COMMAND_FLUSHING, DO_FLUSH }, FLUSHED } },
    { "not believed after a bad report", {
        RELEASED,
        { ON_BAD_REPORT, COMMAND_KILLING, DO_KILL },
        { ON_VERDICT, COMMAND_KILLING, DO_NOTHING },
        { ON_FILE_REPORT, COMMAND_KILLING, DO_NOTHING },
        { ON_GONE, COMMAND_FLUSHING, DO_FLUSH },
        FLUSHED } },
    { "a file before the verdict", {
        RELEASED,
        { ON_FILE_REPORT, COMMAND_KILLING, DO_KILL },
        { ON_GONE, COMMAND_FLUSHING, DO_FLUSH },
        FLUSHED } },
    { "a second verdict", {
        RELEASED,
        { ON_VERDICT_WITH_FILES, COMMAND_COLLECTING, DO_COLLECT },
        { ON_VERDICT, COMMAND_KILLING, DO_KILL },
        { ON_GONE, COMMAND_FLUSHING, DO_FLUSH },
        FLUSHED } },
    { "output limit", {
        RELEASED,
        { ON_OUTPUT_LIMIT, COMMAND_STOPPING, DO_ASK_TO_STOP },
        { ON_VERDICT_WITH_FILES, COMMAND_COLLECTING_STOPPED, DO_COLLECT },
        { ON_FILES_END, COMMAND_FLUSHING, DO_FLUSH },
        FLUSHED } },
    { "output limit in the last output", {
        RELEASED,
        { ON_VERDICT, COMMAND_FLUSHING, DO_FLUSH },
        { ON_OUTPUT_LIMIT, COMMAND_SETTLING, DO_SETTLE },
        { ON_GONE, COMMAND_FINISHED, DO_FINISH } } },
    { "waits for the proxy's counts", {
        RELEASED,
        { ON_VERDICT, COMMAND_FLUSHING, DO_FLUSH },
        { ON_FLUSH_TIMEOUT, COMMAND_SETTLING, DO_SETTLE },
        { ON_STOP, COMMAND_SETTLING, DO_NOTHING },
        { ON_OUTPUT_END, COMMAND_SETTLING, DO_NOTHING },
        { ON_GONE, COMMAND_FINISHED, DO_FINISH } } },
};
// clang-format on

static bool is_end(enum command_state state)
{
    return state == COMMAND_REFUSED || state == COMMAND_FINISHED;
}

START_TEST(follows_a_named_path)
{
    enum command_state state = COMMAND_QUEUED;

    for (const struct step *step = paths[_i].steps; step->event != ON_NOTHING; step++) {
        struct transition got = command_transition(state, step->event);
        ck_assert_msg(got.next == step->state && got.action == step->action, "%s: step %td gave state %d, action %d",
                      paths[_i].name, step - paths[_i].steps, got.next, got.action);
        state = got.next;
    }
    ck_assert(is_end(state));
}
END_TEST

/* The tests below run once for each state and event. */
#define STATE ((enum command_state)(_i / COMMAND_EVENT_COUNT))
#define EVENT ((enum command_event)(_i % COMMAND_EVENT_COUNT))

START_TEST(only_a_release_while_starting_releases)
{
    struct transition got = command_transition(STATE, EVENT);
    bool releases = STATE == COMMAND_STARTING && EVENT == ON_RELEASE;

    ck_assert_int_eq(got.action == DO_RELEASE, releases);
    ck_assert_int_eq(state_is_released(got.next), state_is_released(STATE) || releases);
    ck_assert(got.next != (state_is_released(STATE) ? COMMAND_REFUSED : COMMAND_FINISHED));
}
END_TEST

START_TEST(a_command_is_answered_exactly_once)
{
    struct transition got = command_transition(STATE, EVENT);

    if (is_end(STATE)) {
        ck_assert(got.next == STATE && got.action == DO_NOTHING);
        return;
    }
    ck_assert_int_eq(got.next == COMMAND_REFUSED, got.action == DO_REFUSE);
    ck_assert_int_eq(got.next == COMMAND_FINISHED, got.action == DO_FINISH);
}
END_TEST

START_TEST(flushing_begins_only_when_the_processes_are_dead)
{
    struct transition got = command_transition(STATE, EVENT);
    bool begins = got.next == COMMAND_FLUSHING && STATE != COMMAND_FLUSHING;

    ck_assert_int_eq(begins, got.action == DO_FLUSH);
    ck_assert(!begins || EVENT == ON_VERDICT || EVENT == ON_FILES_END || EVENT == ON_GONE);
    ck_assert(begins || EVENT != ON_GONE || STATE < COMMAND_RUNNING || STATE >= COMMAND_FLUSHING);
}
END_TEST

static bool reaches(enum command_state from, enum command_state to)
{
    bool reached[COMMAND_STATE_COUNT] = { 0 };

    reached[from] = true;
    for (int round = 0; round < COMMAND_STATE_COUNT; round++)
        for (int state = 0; state < COMMAND_STATE_COUNT; state++)
            for (int event = 0; reached[state] && event < COMMAND_EVENT_COUNT; event++)
                reached[command_transition(state, event).next] = true;
    return reached[to];
}

START_TEST(every_state_lies_on_a_way_to_an_end)
{
    ck_assert(reaches(COMMAND_QUEUED, _i));
    ck_assert(reaches(_i, state_is_released(_i) ? COMMAND_FINISHED : COMMAND_REFUSED));
}
END_TEST

void add_tests(TCase *tests)
{
    const int pairs = COMMAND_STATE_COUNT * COMMAND_EVENT_COUNT;

    add_table_test(tests, follows_a_named_path, paths);
    tcase_add_loop_test(tests, only_a_release_while_starting_releases, 0, pairs);
    tcase_add_loop_test(tests, a_command_is_answered_exactly_once, 0, pairs);
    tcase_add_loop_test(tests, flushing_begins_only_when_the_processes_are_dead, 0, pairs);
    tcase_add_loop_test(tests, every_state_lies_on_a_way_to_an_end, 0, COMMAND_STATE_COUNT);
}
