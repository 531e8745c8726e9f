#include "daemon/core/replay/spent.h"
#include "proto/messages/report.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdio.h>

#define SLOT_BYTES 64L
#define SECOND_US 1000000ULL

static const struct settings settings = { .max_lifetime_s = 300, .max_skew_s = 30 };
static struct event_base *base;
static struct replay_cache *cache;
static struct spent spent;
static struct error error;
static int file;
static unsigned expired_count, found_count;

static const char *id_of(unsigned number)
{
    static char id[RUN_ID_BYTES];

    (void)snprintf(id, sizeof id, "%032x", number);
    return id;
}

static struct replay_entry *find(unsigned number)
{
    return replay_cache_find(cache, id_of(number));
}

static struct replay_entry *reserve(unsigned number)
{
    return must(replay_cache_reserve(cache, id_of(number), time(NULL) + 60, &error));
}

static struct replay_entry *spend(unsigned number)
{
    struct replay_entry *entry = reserve(number);

    entry->state = REPLAY_RUNNING;
    ck_assert_int_eq(spent_write(&spent, entry), 0);
    return entry;
}

static void on_expired(UNUSED void *context, const struct replay_entry *entry)
{
    expired_count++;
    if (entry->slot != 0)
        spent_recycle(&spent, entry->slot);
}

static void on_found(UNUSED void *context, UNUSED struct replay_entry *entry)
{
    found_count++;
}

static void expire(unsigned number)
{
    replay_cache_settle(cache, find(number));
    replay_cache_sweep(cache, INT64_MAX, UINT64_MAX);
}

static int restart(void)
{
    if (cache)
        replay_cache_free(cache);
    spent_clear(&spent);
    found_count = 0;
    cache = replay_cache_new(base, &settings, on_expired, NULL);
    return spent_load(&spent, file, "spent", cache, on_found, NULL, &error);
}

static off_t file_bytes(void)
{
    return lseek(file, 0, SEEK_END);
}

static void set_up(void)
{
    base = must(event_base_new());
    file = open("spent", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_accepted(restart(), &error);
}

static void clear(void)
{
    replay_cache_free(cache);
    spent_clear(&spent);
    event_base_free(base);
    fd_drop(&file);
}

START_TEST(an_id_is_known_from_reserve_to_forget)
{
    ck_assert_ptr_null(find(1));
    struct replay_entry *one = reserve(1), *two = reserve(2);
    ck_assert(find(1) == one && find(2) == two && one->state == REPLAY_QUEUED);
    replay_cache_forget(cache, one);
    ck_assert(!find(1) && find(2) == two && expired_count == 0);
}
END_TEST

START_TEST(an_id_expires_only_by_both_clocks)
{
    uint64_t before_us = monotonic_us();
    struct replay_entry *entry = reserve(1);
    int64_t expires_at = entry->expires_at;
    uint64_t until_us = entry->keep_until_us;

    ck_assert_uint_ge(until_us, before_us + 59 * SECOND_US);
    ck_assert_uint_le(until_us, monotonic_us() + 60 * SECOND_US);
    replay_cache_settle(cache, entry);
    replay_cache_sweep(cache, INT64_MAX, until_us - 1);
    replay_cache_sweep(cache, expires_at - 1, UINT64_MAX);
    ck_assert(find(1) && expired_count == 0);
    replay_cache_sweep(cache, expires_at, until_us);
    ck_assert(!find(1) && expired_count == 1);
}
END_TEST

START_TEST(an_id_that_expired_before_its_run_ended_is_remembered)
{
    struct replay_entry *entry = reserve(1);
    uint64_t ended_us = monotonic_us();

    entry->keep_until_us = 0;
    replay_cache_settle(cache, entry);
    replay_cache_sweep(cache, INT64_MAX, ended_us + REPLAY_REMEMBER_S * SECOND_US - 1);
    ck_assert_ptr_nonnull(find(1));
    replay_cache_sweep(cache, INT64_MAX, monotonic_us() + REPLAY_REMEMBER_S * SECOND_US);
    ck_assert_ptr_null(find(1));
}
END_TEST

START_TEST(an_id_expires_only_once_settled)
{
    reserve(1), reserve(2);
    expire(2);
    ck_assert(find(1) && !find(2));
}
END_TEST

START_TEST(a_later_expiry_holds_back_no_earlier_one)
{
    struct replay_entry *late = reserve(1), *early = reserve(2);

    late->expires_at += 100;
    replay_cache_settle(cache, late);
    replay_cache_settle(cache, early);
    replay_cache_sweep(cache, early->expires_at, UINT64_MAX);
    ck_assert(find(1) && !find(2));
}
END_TEST

START_TEST(another_boots_clock_keeps_an_id_for_one_lifetime_at_most)
{
    struct replay_entry *entry = reserve(1);
    uint64_t own_us = entry->keep_until_us, before_us = monotonic_us();

    replay_cache_keep_until(cache, entry, 0);
    ck_assert_uint_eq(entry->keep_until_us, own_us);
    replay_cache_keep_until(cache, entry, own_us + 1);
    ck_assert_uint_eq(entry->keep_until_us, own_us + 1);
    replay_cache_keep_until(cache, entry, UINT64_MAX);
    ck_assert_uint_ge(entry->keep_until_us, before_us + 330 * SECOND_US);
    ck_assert_uint_le(entry->keep_until_us, monotonic_us() + 330 * SECOND_US);
}
END_TEST

START_TEST(a_full_cache_refuses_rather_than_forgets)
{
    for (unsigned i = 0; i < REPLAY_CACHE_MAX_ENTRIES; i++)
        reserve(i);
    ck_assert_ptr_null(replay_cache_reserve(cache, id_of(REPLAY_CACHE_MAX_ENTRIES), 0, &error));
    assert_refused(-1, &error, REASON_BUSY, "sign shorter lifetimes");
    ck_assert_ptr_nonnull(find(0));
    expire(0);
    ck_assert_ptr_nonnull(replay_cache_reserve(cache, id_of(REPLAY_CACHE_MAX_ENTRIES), 0, &error));
}
END_TEST

START_TEST(a_slot_is_rewritten_in_place_and_survives_a_restart)
{
    struct replay_entry *entry = spend(1);

    entry->state = REPLAY_FINISHED;
    entry->outcome = OUTCOME_CANCELLED;
    entry->owed = true;
    entry->place = (struct audit_place){ 7, 5 * GIB };
    entry->keep_until_us += 100 * SECOND_US;
    ck_assert_int_eq(spent_write(&spent, entry), 0);
    ck_assert_int_eq(file_bytes(), 2 * SLOT_BYTES);
    const struct replay_entry was = *entry;

    assert_accepted(restart(), &error);
    entry = must(find(1));
    ck_assert(found_count == 1 && entry->state == was.state && entry->outcome == was.outcome && entry->owed);
    ck_assert(entry->slot == was.slot && entry->place.segment == 7 && entry->place.offset == 5 * GIB);
    ck_assert(entry->expires_at == was.expires_at && entry->keep_until_us == was.keep_until_us);
}
END_TEST

START_TEST(more_slots_survive_than_one_read_takes)
{
    for (unsigned i = 1; i <= 600; i++)
        spend(i);
    assert_accepted(restart(), &error);
    ck_assert_uint_eq(found_count, 600);
    for (unsigned i = 1; i <= 600; i++)
        ck_assert(find(i) && find(i)->slot == i);
}
END_TEST

START_TEST(an_erased_id_is_not_spent_after_a_restart)
{
    struct replay_entry *erased = spend(1);

    spend(2);
    errno = EDQUOT;
    spent_erase(&spent, erased);
    ck_assert(errno == EDQUOT && erased->slot == 0);
    assert_accepted(restart(), &error);
    ck_assert(!find(1) && find(2) && found_count == 1);
    ck_assert_uint_eq(spend(3)->slot, 1);
}
END_TEST

START_TEST(an_expired_ids_slot_is_used_again)
{
    spend(1), spend(2), spend(3);
    expire(2);
    ck_assert_uint_eq(spend(4)->slot, 2);
    ck_assert_uint_eq(spend(5)->slot, 4);
    assert_accepted(restart(), &error);
    ck_assert(find(1) && !find(2) && find(3) && find(4) && find(5));
}
END_TEST

START_TEST(the_file_shrinks_only_when_its_last_id_expires)
{
    spend(1), spend(2);
    expire(1);
    ck_assert_int_eq(file_bytes(), 3 * SLOT_BYTES);
    expire(2);
    ck_assert_int_eq(file_bytes(), SLOT_BYTES);
    ck_assert_uint_eq(spend(3)->slot, 1);
}
END_TEST

START_TEST(half_a_slot_at_the_end_is_written_over)
{
    spend(1), spend(2);
    ck_assert_int_eq(ftruncate(file, 3 * SLOT_BYTES - 1), 0);
    assert_accepted(restart(), &error);
    ck_assert(find(1) && found_count == 1);
    ck_assert_uint_eq(spend(3)->slot, 2);
}
END_TEST

START_TEST(a_file_of_another_format_is_refused)
{
    ck_assert_int_eq(pwrite(file, "2", 1, (off_t)strlen("sallyport spent ids, version ")), 1);
    assert_refused(restart(), &error, REASON_INVALID_REQUEST, "spent is damaged or of a later format version");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, clear);
    tcase_add_test(tests, an_id_is_known_from_reserve_to_forget);
    tcase_add_test(tests, an_id_expires_only_by_both_clocks);
    tcase_add_test(tests, an_id_that_expired_before_its_run_ended_is_remembered);
    tcase_add_test(tests, an_id_expires_only_once_settled);
    tcase_add_test(tests, a_later_expiry_holds_back_no_earlier_one);
    tcase_add_test(tests, another_boots_clock_keeps_an_id_for_one_lifetime_at_most);
    tcase_add_test(tests, a_full_cache_refuses_rather_than_forgets);
    tcase_add_test(tests, a_slot_is_rewritten_in_place_and_survives_a_restart);
    tcase_add_test(tests, more_slots_survive_than_one_read_takes);
    tcase_add_test(tests, an_erased_id_is_not_spent_after_a_restart);
    tcase_add_test(tests, an_expired_ids_slot_is_used_again);
    tcase_add_test(tests, the_file_shrinks_only_when_its_last_id_expires);
    tcase_add_test(tests, half_a_slot_at_the_end_is_written_over);
    tcase_add_test(tests, a_file_of_another_format_is_refused);
}
