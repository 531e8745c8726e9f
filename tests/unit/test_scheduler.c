#include "daemon/core/capacity/scheduler.h"
#include "tests/unit/unit.h"

#define QUEUE_BYTES 400ULL

/* Named by its key and a digit, as in "a1". */
struct run {
    struct job job;
    const char *name;
    char key_id[SHA256_HEX_BYTES];
    bool held, ends_at_start;
};

static struct client_key keys[] = { { .public.id = "a" }, { .public.id = "b" }, { .public.id = "c" } };
static struct config config;
static struct budget budget;
static struct event_base *base;
static struct scheduler *scheduler;
static struct run *runs[16];
static struct error error;
static const char *keys_behind = "";
static char history[128]; /* "+a1" for a start and "-a1" for a refusal */

static struct run **find(const char *name)
{
    for (struct run **run = runs; run < runs + COUNT(runs); run++)
        if (name ? *run && strcmp((*run)->name, name) == 0 : !*run)
            return run;
    abort();
}

/* Frees it at once, as the daemon does, so that ASan sees any later use. */
static void end(const char *name)
{
    struct run **run = find(name);

    scheduler_remove(scheduler, &(*run)->job);
    explicit_bzero(*run, sizeof **run);
    free(*run);
    *run = NULL;
}

static void note(const char *sign, const struct run *run)
{
    stpcpy(stpcpy(strchr(history, '\0'), sign), run->name);
}

static bool may_start(void *owner)
{
    return !((struct run *)owner)->held;
}

static void start(void *owner)
{
    const struct run *run = owner;

    note("+", run);
    if (run->ends_at_start)
        end(run->name);
}

static void refuse(void *owner, const struct error *why)
{
    const struct run *run = owner;

    note("-", run);
    error = *why;
    end(run->name);
}

static bool key_is_behind(void *owner)
{
    return strchr(keys_behind, ((struct run *)owner)->name[0]);
}

static void add_run(struct run model, uint64_t bytes)
{
    struct run *run = *find(NULL) = must(malloc(sizeof *run));

    *run = model;
    run->job.owner = run;
    run->key_id[0] = run->name[0];
    scheduler_add(scheduler, &run->job, run->key_id, bytes);
}

static void add(const char *name, uint64_t bytes)
{
    add_run((struct run){ .name = name }, bytes);
}

/* What has happened since the last call, once the loop has turned. */
static const char *happened(void)
{
    static char text[sizeof history];

    event_base_loop(base, EVLOOP_NONBLOCK);
    memcpy(text, history, sizeof text);
    history[0] = '\0';
    return text;
}

static void set_up(void)
{
    static const struct job_handlers handlers = { may_start, start, refuse, key_is_behind };

    config = (struct config){ { .max_running = 1, .max_running_is_set = true, .max_queued = 10 }, COUNT(keys), keys };
    config.settings.max_buffered_bytes = 2 * QUEUE_BYTES;
    budget = (struct budget){ &config.settings };
    base = must(event_base_new());
    scheduler = scheduler_new(base, &config, &budget, &handlers, UINT32_MAX);
}

static void require_all_is_given_back(void)
{
    for (size_t i = 0; i < COUNT(runs); i++)
        if (runs[i])
            end(runs[i]->name);
    ck_assert(scheduler->running == 0 && scheduler->queued == 0 && scheduler->waiting_bytes == 0);
    ck_assert(TAILQ_EMPTY(&scheduler->shares));
    scheduler_free(scheduler);
    event_base_free(base);
}

START_TEST(runs_no_more_than_max_running_and_in_order)
{
    config.settings.max_running = 2;
    add("a1", 1), add("a2", 1), add("a3", 1), add("a4", 1), add("a5", 1);
    ck_assert_str_eq(happened(), "+a1+a2");
    end("a3");
    ck_assert_str_eq(happened(), "");
    end("a2");
    ck_assert_msg(!history[0], "a job started inside scheduler_remove");
    ck_assert_str_eq(happened(), "+a4");
}
END_TEST

START_TEST(a_place_goes_to_the_key_with_the_fewest_running)
{
    config.settings.max_running = 3;
    add("a1", 1), add("a2", 1), add("b1", 1), add("a3", 1), add("b2", 1);
    ck_assert_str_eq(happened(), "+a1+a2+b1");
    end("b1");
    ck_assert_str_eq(happened(), "+b2");
}
END_TEST

START_TEST(equal_keys_take_turns)
{
    add("a1", 1), add("a2", 1), add("a3", 1), add("b1", 1), add("b2", 1);
    ck_assert_str_eq(happened(), "+a1");
    end("a1");
    ck_assert_str_eq(happened(), "+b1");
    end("b1");
    ck_assert_str_eq(happened(), "+a2");
    end("a2");
    ck_assert_str_eq(happened(), "+b2");
}
END_TEST

START_TEST(keys_that_come_and_go_do_not_pass_one_that_waits)
{
    add("b1", 1), add("a1", 1), add("c1", 1);
    ck_assert_str_eq(happened(), "+b1");
    end("b1");
    ck_assert_str_eq(happened(), "+a1");
}
END_TEST

START_TEST(keys_that_come_and_go_do_not_pass_a_pair)
{
    config.settings.max_running = 2;
    add("b1", 1);
    add_run((struct run){ .name = "a2", .job.follows = true }, 1);
    add_run((struct run){ .name = "a1", .job.partner = &(*find("a2"))->job }, 1);
    add("c1", 1);
    ck_assert_str_eq(happened(), "+b1");
    end("b1");
    ck_assert_str_eq(happened(), "+a1");
}
END_TEST

START_TEST(a_grants_bound_holds_back_only_its_key)
{
    config.settings.max_running = 4;
    keys[0].grant.max_running = 1;
    add("a1", 1), add("a2", 1), add("b1", 1), add("b2", 1);
    ck_assert_str_eq(happened(), "+a1+b1+b2");
    end("a1");
    ck_assert_str_eq(happened(), "+a2");
}
END_TEST

START_TEST(a_key_that_is_no_longer_enrolled_starts_nothing)
{
    add("z1", 1), add("a1", 1);
    ck_assert_str_eq(happened(), "+a1");
}
END_TEST

START_TEST(a_job_that_may_not_start_is_passed_over)
{
    config.settings.max_running = 2;
    add_run((struct run){ .name = "a1", .held = true }, 1);
    add("a2", 1);
    ck_assert_str_eq(happened(), "+a2");
    (*find("a1"))->held = false;
    scheduler_wake(scheduler);
    ck_assert_str_eq(happened(), "+a1");
}
END_TEST

START_TEST(over_max_queued_the_longest_queue_loses_its_newest)
{
    config.settings.max_queued = 3;
    add("c1", 1), add("a1", 1), add("a2", 1), add("a3", 1);
    ck_assert_str_eq(happened(), "+c1");
    add("a4", 1);
    ck_assert_str_eq(happened(), "-a4");
    add("b1", 100);
    ck_assert_str_eq(happened(), "-a3");
    add("b2", 1); /* a tie goes against the newcomer */
    ck_assert_str_eq(happened(), "-b2");
    assert_refused(-1, &error, REASON_BUSY, "raise max_queued");
}
END_TEST

START_TEST(a_job_that_starts_needs_no_room_in_the_queue)
{
    config.settings.max_queued = 0;
    add("a1", QUEUE_BYTES + 1), add("b1", 1);
    ck_assert_str_eq(happened(), "+a1-b1");
}
END_TEST

START_TEST(over_the_memory_bound_the_largest_key_gives_way_until_it_fits)
{
    add("c1", 1), add("a1", 300), add("a2", 20), add("a3", 20);
    add("b1", 20), add("b2", 20), add("b3", 10), add("b4", 10);
    ck_assert_str_eq(happened(), "+c1");
    add("b5", 30);
    ck_assert_str_eq(happened(), "-a3-a2");
    assert_refused(-1, &error, REASON_BUSY, "raise max_buffered_bytes");
    ck_assert_uint_eq(scheduler->waiting_bytes, 390);
}
END_TEST

START_TEST(only_a_queued_job_is_charged)
{
    add("a1", 100), add("a2", 100);
    struct job *running = &(*find("a1"))->job, *queued = &(*find("a2"))->job;

    assert_accepted(scheduler_charge(scheduler, running, 2 * QUEUE_BYTES, &error), &error);
    assert_accepted(scheduler_charge(scheduler, queued, QUEUE_BYTES - 100, &error), &error);
    assert_refused(scheduler_charge(scheduler, queued, 1, &error), &error, REASON_BUSY, "max_buffered_bytes");
    ck_assert_uint_eq(scheduler->waiting_bytes, QUEUE_BYTES);
    end("a1");
    ck_assert_str_eq(happened(), "+a1+a2");
    ck_assert_uint_eq(scheduler->waiting_bytes, 0);
}
END_TEST

START_TEST(half_as_many_places_again_are_kept_for_idle_keys_unless_the_cap_was_set)
{
    config.settings.max_running = 2;
    add("a1", 1), add("a2", 1), add("a3", 1), add("c1", 1), add("b1", 1), add("b2", 1);
    ck_assert_str_eq(happened(), "+a1+a2");
    config.settings.max_running_is_set = false;
    config.settings.uid_count = 5;
    scheduler_wake(scheduler);
    ck_assert_str_eq(happened(), "");
    config.settings.uid_count = 6;
    scheduler_wake(scheduler);
    ck_assert_str_eq(happened(), "+c1");
    end("c1");
    ck_assert_str_eq(happened(), "+b1");
    end("a1");
    ck_assert_str_eq(happened(), "");
}
END_TEST

START_TEST(while_answers_fill_their_budget_only_an_idle_key_that_has_read_its_own_starts)
{
    config.settings.max_running = 4;
    budget.output_bytes = budget_answer_bytes(&budget) + 1;
    keys_behind = "a";
    add("a1", 1), add("b1", 1), add("b2", 1);
    ck_assert_str_eq(happened(), "+b1");
    budget.output_bytes--;
    scheduler_wake(scheduler);
    ck_assert_str_eq(happened(), "+a1+b2");
}
END_TEST

START_TEST(a_job_may_end_within_start)
{
    add_run((struct run){ .name = "a1", .ends_at_start = true }, 1);
    add("a2", 1);
    add_run((struct run){ .name = "b1", .ends_at_start = true }, 1);
    add("a3", 1);
    ck_assert_str_eq(happened(), "+a1+a2");
    end("a2");
    ck_assert_str_eq(happened(), "+b1+a3");
}
END_TEST

START_TEST(the_queue_is_trimmed_after_the_newcomers_key_has_left)
{
    add_run((struct run){ .name = "a1", .held = true }, 1);
    config.settings.max_queued = 0;
    add_run((struct run){ .name = "b1", .ends_at_start = true }, 1);
    ck_assert_str_eq(happened(), "+b1-a1");
}
END_TEST

START_TEST(an_overload_costs_its_key_a_place_until_it_recovers)
{
    config.settings.max_running = 4;
    add("a1", 1), add("a2", 1), add("a3", 1), add("a4", 1), add("a5", 1), add("a6", 1);
    ck_assert_str_eq(happened(), "+a1+a2+a3+a4");
    scheduler_note_overload(scheduler, &(*find("a1"))->job);
    end("a1");
    scheduler_note_overload(scheduler, &(*find("a2"))->job);
    end("a2");
    add("b1", 1);
    end("b1");
    ck_assert_str_eq(happened(), "+b1");
    for (int i = 0; i < 2; i++) {
        ck_assert(evtimer_pending(scheduler->recovery, NULL));
        event_active(scheduler->recovery, EV_TIMEOUT, 0);
        ck_assert_str_eq(happened(), i == 0 ? "+a5" : "+a6");
    }
    ck_assert(!evtimer_pending(scheduler->recovery, NULL));
}
END_TEST

START_TEST(a_key_has_only_so_many_sandboxes_built_at_once)
{
    config.settings.max_running = 8;
    scheduler->max_building = 2;
    add("a1", 1), add("a2", 1), add("a3", 1), add("a4", 1), add("b1", 1);
    ck_assert_str_eq(happened(), "+a1+a2+b1");
    scheduler_note_release(scheduler, &(*find("a1"))->job);
    ck_assert_str_eq(happened(), "+a3");
    end("a1");
    ck_assert_str_eq(happened(), "");
    end("a2");
    ck_assert_str_eq(happened(), "+a4");
}
END_TEST

START_TEST(a_sessions_commands_neither_count_as_builds_nor_wait_for_them)
{
    config.settings.max_running = 8;
    scheduler->max_building = 1;
    add_run((struct run){ .name = "a1", .job.in_session = true }, 1);
    add("a2", 1), add("a3", 1);
    add_run((struct run){ .name = "a4", .job.in_session = true }, 1);
    ck_assert_str_eq(happened(), "+a1+a2+a4");
}
END_TEST

START_TEST(waiting_for_a_build_does_not_fill_the_queue)
{
    config.settings.max_running = 4;
    config.settings.max_queued = 0;
    scheduler->max_building = 1;
    keys[1].grant.max_running = 1;
    add("b1", 1), add("b2", 1);
    add("a1", 1), add("a2", 1), add("a3", 1), add("a4", 1);
    ck_assert_str_eq(happened(), "+b1-b2+a1-a4");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, require_all_is_given_back);
    tcase_add_test(tests, runs_no_more_than_max_running_and_in_order);
    tcase_add_test(tests, a_place_goes_to_the_key_with_the_fewest_running);
    tcase_add_test(tests, a_key_has_only_so_many_sandboxes_built_at_once);
    tcase_add_test(tests, a_sessions_commands_neither_count_as_builds_nor_wait_for_them);
    tcase_add_test(tests, waiting_for_a_build_does_not_fill_the_queue);
    tcase_add_test(tests, equal_keys_take_turns);
    tcase_add_test(tests, keys_that_come_and_go_do_not_pass_one_that_waits);
    tcase_add_test(tests, keys_that_come_and_go_do_not_pass_a_pair);
    tcase_add_test(tests, a_grants_bound_holds_back_only_its_key);
    tcase_add_test(tests, a_key_that_is_no_longer_enrolled_starts_nothing);
    tcase_add_test(tests, a_job_that_may_not_start_is_passed_over);
    tcase_add_test(tests, over_max_queued_the_longest_queue_loses_its_newest);
    tcase_add_test(tests, a_job_that_starts_needs_no_room_in_the_queue);
    tcase_add_test(tests, over_the_memory_bound_the_largest_key_gives_way_until_it_fits);
    tcase_add_test(tests, only_a_queued_job_is_charged);
    tcase_add_test(tests, half_as_many_places_again_are_kept_for_idle_keys_unless_the_cap_was_set);
    tcase_add_test(tests, while_answers_fill_their_budget_only_an_idle_key_that_has_read_its_own_starts);
    tcase_add_test(tests, an_overload_costs_its_key_a_place_until_it_recovers);
    tcase_add_test(tests, a_job_may_end_within_start);
    tcase_add_test(tests, the_queue_is_trimmed_after_the_newcomers_key_has_left);
}
