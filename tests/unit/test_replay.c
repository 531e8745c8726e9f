#include "daemon/core/replay/spent.h"
#include "proto/messages/report.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sodium.h>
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
    return must(replay_cache_reserve(cache, id_of(number), "key", time(NULL) + 60, &error));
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

/* Reserves ids for the key until it is refused, and returns how many it got. */
static unsigned fill(const char *key, unsigned *next)
{
    unsigned first = *next;

    while (replay_cache_reserve(cache, id_of(*next), key, 0, &error))
        ++*next;
    assert_refused(-1, &error, REASON_BUSY, "sign shorter lifetimes");
    return *next - first;
}

START_TEST(a_full_cache_refuses_rather_than_forgets_and_has_room_for_each_key)
{
    unsigned next = 0;

    ck_assert_uint_eq(fill("a", &next), 900000);
    ck_assert_uint_eq(fill("b", &next), 90000);
    ck_assert_uint_eq(fill("c", &next), 9000);
    ck_assert_uint_eq(fill("d", &next), 900);
    ck_assert_uint_eq(fill("e", &next), REPLAY_CACHE_KEY_ENTRIES);
    ck_assert_uint_eq(next, REPLAY_CACHE_MAX_ENTRIES);
    ck_assert_uint_eq(fill("f", &next), REPLAY_CACHE_KEY_ENTRIES);
    ck_assert_ptr_nonnull(find(0));
    expire(next - 1);
    ck_assert_uint_eq(fill("a", &next), 0);
    ck_assert_uint_eq(fill("f", &next), 1);
}
END_TEST

START_TEST(ids_expire_in_slices_with_the_loop_running_between_them)
{
    for (unsigned i = 0; i < 3 * REPLAY_SWEEP_ENTRIES; i++) {
        struct replay_entry *entry = i == 0 ? reserve(i) : replay_cache_add(cache, id_of(i), 0);
        replay_cache_settle(cache, entry);
        entry->keep_until_us = 0;
    }
    ck_assert(replay_cache_sweep(cache, time(NULL), monotonic_us()));
    ck_assert_uint_eq(expired_count, REPLAY_SWEEP_ENTRIES - 1);
    event_base_loop(base, EVLOOP_ONCE);
    ck_assert_uint_eq(expired_count, 2 * REPLAY_SWEEP_ENTRIES - 1);
    event_base_loop(base, EVLOOP_ONCE);
    ck_assert(expired_count == 3 * REPLAY_SWEEP_ENTRIES - 1 && find(0));
}
END_TEST

static struct spent_tally tally_now(void)
{
    struct spent_tally tally = spent.tally;

    tally.held.expires_at = time(NULL) + 60;
    return tally;
}

START_TEST(no_write_after_a_tally_looks_like_damage)
{
    spend(1), spend(2), spend(3);
    struct spent_tally sealed = tally_now();

    expire(1);
    expire(2);
    spend(4);
    spent_erase(&spent, spend(5));
    find(3)->state = REPLAY_FINISHED;
    ck_assert_int_eq(spent_write(&spent, find(3)), 0);
    assert_accepted(restart(), &error);
    ck_assert(!spent_lacks(&spent, &sealed));
}
END_TEST

START_TEST(later_ids_do_not_hide_a_blank_slot)
{
    static const char blank[SLOT_BYTES];

    spend(1), spend(2), spend(3);
    struct spent_tally sealed = tally_now();
    expire(2);
    spend(4);
    ck_assert_int_eq(pwrite(file, blank, sizeof blank, SLOT_BYTES), SLOT_BYTES);
    assert_accepted(restart(), &error);
    ck_assert(spent_lacks(&spent, &sealed));

    spent_retire(&spent, (uint32_t)sealed.slots);
    spend(5);
    assert_accepted(restart(), &error);
    ck_assert(spent_lacks(&spent, &sealed));
    sealed.held.expires_at = time(NULL);
    ck_assert(!spent_lacks(&spent, &sealed));
}
END_TEST

START_TEST(a_slots_earlier_id_does_not_pass_for_its_later_one)
{
    char old[SLOT_BYTES];

    spend(1), spend(2);
    ck_assert_int_eq(pread(file, old, sizeof old, SLOT_BYTES), SLOT_BYTES);
    expire(1);
    spend(3);
    struct spent_tally sealed = tally_now();
    ck_assert_int_eq(pwrite(file, old, sizeof old, SLOT_BYTES), SLOT_BYTES);
    assert_accepted(restart(), &error);
    ck_assert(spent_lacks(&spent, &sealed));
}
END_TEST

START_TEST(a_slot_with_a_serial_is_read_as_the_manual_describes_it)
{
    static const char hex[] = "0000000000000000000000000000000102000000268037f400d2496b00000000"
                              "050000000000000001000000000000002c010000000000000700000000000000";
    uint8_t slot[SLOT_BYTES];

    ck_assert_int_eq(sodium_hex2bin(slot, sizeof slot, hex, sizeof hex - 1, NULL, NULL, NULL), 0);
    ck_assert_int_eq(pwrite(file, slot, sizeof slot, SLOT_BYTES), SLOT_BYTES);
    assert_accepted(restart(), &error);
    ck_assert(find(1) && spent.tally.used == 1 && spent.tally.sum == 7 && spent.tally.held.expires_at == 1800000000);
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
    tcase_add_test(tests, a_full_cache_refuses_rather_than_forgets_and_has_room_for_each_key);
    tcase_add_test(tests, ids_expire_in_slices_with_the_loop_running_between_them);
    tcase_add_test(tests, no_write_after_a_tally_looks_like_damage);
    tcase_add_test(tests, later_ids_do_not_hide_a_blank_slot);
    tcase_add_test(tests, a_slots_earlier_id_does_not_pass_for_its_later_one);
    tcase_add_test(tests, a_slot_with_a_serial_is_read_as_the_manual_describes_it);
    tcase_add_test(tests, a_slot_is_rewritten_in_place_and_survives_a_restart);
    tcase_add_test(tests, more_slots_survive_than_one_read_takes);
    tcase_add_test(tests, an_erased_id_is_not_spent_after_a_restart);
    tcase_add_test(tests, an_expired_ids_slot_is_used_again);
    tcase_add_test(tests, the_file_shrinks_only_when_its_last_id_expires);
    tcase_add_test(tests, half_a_slot_at_the_end_is_written_over);
    tcase_add_test(tests, a_file_of_another_format_is_refused);
}
