#include "daemon/monitor/sandbox/phase.h"
#include "tests/unit/unit.h"

static union request_message request;
static struct sandbox_spec *const spec = &request.launch.spec;

/* Makes `request` a valid one of that type, and returns its size. */
static size_t make(uint32_t type)
{
    memset(&request, 0, sizeof request);
    request.type = type;
    for (int i = 0; type == REQUEST_PREPARE && i < LIMIT_COUNT; i++)
        request.prepare.limits.of[i] = limit_specs[i].min;
    switch (type) {
    case REQUEST_LAUNCH:
        return launch_request_size(&request.launch);
    case REQUEST_ALLOW_HOSTS:
        return sizeof request.hosts;
    case REQUEST_PREPARE:
        return sizeof request.prepare;
    case REQUEST_JOIN:
        return sizeof request.join;
    case REQUEST_KILL_AT:
        return sizeof request.kill;
    default:
        return sizeof request.type;
    }
}

static const struct turn {
    enum phase phase;
    enum request_type type;
    enum phase next;
} turns[] = {
    { PHASE_CORE_STARTING, REQUEST_STARTED, PHASE_SERVING },
    { PHASE_SERVING, REQUEST_ALIVE, PHASE_SERVING },
    { PHASE_SERVING, REQUEST_NEW_SANDBOX, PHASE_SERVING },
    { PHASE_SERVING, REQUEST_NEW_PAIR, PHASE_SERVING },
    { PHASE_RELOADING, REQUEST_NEW_PAIR, PHASE_RELOADING },
    { PHASE_RELOADING, REQUEST_ALIVE, PHASE_RELOADING },
    { PHASE_RELOADING, REQUEST_NEW_SANDBOX, PHASE_RELOADING },
    { PHASE_RELOADING, REQUEST_RELOADED, PHASE_SERVING },
    { PHASE_NEW, REQUEST_LAUNCH, PHASE_LAUNCHED },
    { PHASE_LAUNCHED, REQUEST_ALLOW_HOSTS, PHASE_HOSTS_GIVEN },
    { PHASE_LAUNCHED, REQUEST_PREPARE, PHASE_PREPARED },
    { PHASE_HOSTS_GIVEN, REQUEST_PREPARE, PHASE_PREPARED },
    { PHASE_HANDED_OVER, REQUEST_KILL_AT, PHASE_HANDED_OVER },
    { PHASE_NEW, REQUEST_JOIN, PHASE_JOINED },
    { PHASE_JOINED, REQUEST_PREPARE, PHASE_PREPARED },
    { PHASE_OPEN, REQUEST_KILL_AT, PHASE_OPEN },
    { PHASE_OPEN, REQUEST_FREEZE, PHASE_FROZEN },
    { PHASE_FROZEN, REQUEST_KILL_AT, PHASE_FROZEN },
    { PHASE_FROZEN, REQUEST_THAW, PHASE_OPEN },
};

START_TEST(a_phase_allows_only_its_own_requests)
{
    for (uint32_t type = 0; type <= REQUEST_TYPE_COUNT; type++) {
        enum phase expected = PHASE_FORBIDDEN;
        for (const struct turn *turn = turns; turn < turns + COUNT(turns); turn++)
            if (turn->phase == (enum phase)_i && turn->type == type)
                expected = turn->next;
        ck_assert_msg(phase_after(_i, &request, make(type)) == expected, "request %u", type);
    }
    ck_assert_int_eq(phase_after(_i, &request, make(UINT32_MAX)), PHASE_FORBIDDEN);
}
END_TEST

START_TEST(a_request_has_one_size)
{
    size_t right = make(turns[_i].type), allowed = 0;

    for (size_t size = 0; size <= sizeof request + 1; size++)
        allowed += phase_after(turns[_i].phase, &request, size) != PHASE_FORBIDDEN;
    ck_assert_uint_eq(allowed, 1);
    ck_assert_int_eq(phase_after(turns[_i].phase, &request, right), turns[_i].next);
}
END_TEST

static bool launches(void)
{
    return phase_after(PHASE_NEW, &request, launch_request_size(&request.launch)) == PHASE_LAUNCHED;
}

static const struct {
    bool valid;
    struct {
        uint32_t use;
        const char *granted, *target;
    } folders[3];
    const char *workspace_at;
} layouts[] = {
    { true, { { FOLDER_IMAGE, "/a", "/" }, { FOLDER_READ, "/", "/data" }, { FOLDER_WRITE, "/b", "/work" } } },
    { true, { { FOLDER_OVERLAY, "/a/...", "/work" }, { FOLDER_READ, "/a/..b", "/work/a" } } },
    { true, { { FOLDER_READ, "/a", "/process" } } },
    { false, { { FOLDER_READ, "/a/..", "/data" } } },
    { false, { { FOLDER_READ, "/a/../b", "/data" } } },
    { false, { { FOLDER_READ, "/a/./b", "/data" } } },
    { false, { { FOLDER_READ, "/a//b", "/data" } } },
    { false, { { FOLDER_READ, "/a/", "/data" } } },
    { false, { { FOLDER_READ, "a", "/data" } } },
    { false, { { FOLDER_READ, "", "/data" } } },
    { false, { { FOLDER_READ, "/a", "/data/../proc" } } },
    { false, { { FOLDER_READ, "/a", "data" } } },
    { false, { { FOLDER_READ, "/a", "/" } } },
    { false, { { FOLDER_READ, "/a", "/usr" } } },
    { false, { { FOLDER_READ, "/a", "/proc/sys" } } },
    { false, { { FOLDER_READ, "/a", "/.sallyport" } } },
    { true, { { FOLDER_WRITE, "/a", "/data" } } },
    { false, { { FOLDER_WRITE, "/a", "/usr" } } },
    { false, { { FOLDER_OVERLAY, "/a", "/data" } } },
    { true, { { FOLDER_OVERLAY, "/a", "/data" }, { FOLDER_READ, "/b", "/work" } }, "/data" },
    { false, { { FOLDER_OVERLAY, "/a", "/work" } }, "/data" },
    { false, { { FOLDER_WRITE, "/a", "/proc" } }, "/proc" },
    { false, .workspace_at = "/" },
    { false, .workspace_at = "/data/../proc" },
    { false, .workspace_at = "data" },
    { false, { { FOLDER_IMAGE, "/a", "/work" } } },
    { false, { { FOLDER_OVERLAY + 1, "/a", "/work" } } },
    { false, { { FOLDER_READ, "/a", "/data" }, { FOLDER_READ, "/b", "/data" } } },
    { false, { { FOLDER_READ, "/a", "/data/a" }, { FOLDER_READ, "/b", "/data" } } },
};

static void add_folder(uint32_t use, const char *granted, const char *target)
{
    struct folder *folder = &spec->folders[spec->folder_count++];

    folder->use = use;
    stpcpy(folder->granted, granted);
    stpcpy(folder->target, target);
}

START_TEST(folders_must_be_well_laid_out)
{
    make(REQUEST_LAUNCH);
    for (size_t i = 0; i < COUNT(layouts->folders) && layouts[_i].folders[i].target; i++)
        add_folder(layouts[_i].folders[i].use, layouts[_i].folders[i].granted, layouts[_i].folders[i].target);
    if (layouts[_i].workspace_at)
        stpcpy(spec->workspace_at, layouts[_i].workspace_at);
    ck_assert_int_eq(launches(), layouts[_i].valid);
}
END_TEST

START_TEST(a_launchs_numbers_are_bounded)
{
    uint32_t *const numbers[] = { &spec->network, &spec->connect.count, &spec->bind.count, &spec->folder_count };

    make(REQUEST_LAUNCH);
    spec->network = NETWORK_PORTS;
    spec->connect.count = spec->bind.count = SCOPE_MAX_PORTS;
    for (int i = 0; i < PLAN_MAX_FOLDERS; i++)
        add_folder(FOLDER_READ, "/a", quoted("/data%02d", i));
    for (size_t i = 0; i < COUNT(numbers); i++) {
        ck_assert(launches());
        ++*numbers[i];
        ck_assert_msg(!launches(), "number %zu", i);
        --*numbers[i];
    }
}
END_TEST

START_TEST(a_launchs_strings_must_end)
{
    char *const strings[] = { request.launch.key_id, spec->folders->granted, spec->folders->below,
                              spec->folders->target };

    for (size_t i = 0; i < COUNT(strings); i++) {
        size_t size = i == 0 ? KEY_ID_BYTES : SCOPE_PATH_BYTES;
        make(REQUEST_LAUNCH);
        add_folder(FOLDER_READ, "/a", "/data");
        memset(strings[i] + 1, 'a', size - 2);
        strings[i][0] = '/';
        ck_assert(launches());
        strings[i][size - 1] = 'a';
        ck_assert_msg(!launches(), "string %zu", i);
    }
}
END_TEST

static bool allows_hosts(uint32_t count, struct destination last)
{
    size_t size = make(REQUEST_ALLOW_HOSTS);

    request.hosts.count = count;
    request.hosts.rules[SCOPE_MAX_HOSTS - 1] = last;
    return phase_after(PHASE_LAUNCHED, &request, size) == PHASE_HOSTS_GIVEN;
}

START_TEST(rules_must_be_well_formed)
{
    struct destination named = { HOST_WILDCARD, 443, .name = "a.test" };

    ck_assert(allows_hosts(SCOPE_MAX_HOSTS, named));
    ck_assert(allows_hosts(SCOPE_MAX_HOSTS, (struct destination){ HOST_ADDRESS }));
    ck_assert(!allows_hosts(SCOPE_MAX_HOSTS + 1, named));
    ck_assert(!allows_hosts(SCOPE_MAX_HOSTS, (struct destination){ HOST_ADDRESS + 1 }));
    ck_assert(!allows_hosts(SCOPE_MAX_HOSTS, (struct destination){ HOST_ADDRESS, .name = "a.test" }));
    memset(named.name, 'a', sizeof named.name);
    ck_assert(!allows_hosts(SCOPE_MAX_HOSTS, named));
}
END_TEST

START_TEST(a_prepare_needs_a_key_and_every_limit_in_range)
{
    size_t size = make(REQUEST_PREPARE);

    memset(request.prepare.key_id, 'a', KEY_ID_BYTES);
    ck_assert_int_eq(phase_after(PHASE_LAUNCHED, &request, size), PHASE_FORBIDDEN);
    for (int i = 0; i < LIMIT_COUNT; i++) {
        make(REQUEST_PREPARE);
        request.prepare.limits.of[i] = limit_specs[i].max;
        ck_assert_int_eq(phase_after(PHASE_LAUNCHED, &request, size), PHASE_PREPARED);
        request.prepare.limits.of[i]++;
        ck_assert_int_eq(phase_after(PHASE_LAUNCHED, &request, size), PHASE_FORBIDDEN);
        request.prepare.limits.of[i] = limit_specs[i].min > 0 ? limit_specs[i].min - 1 : LIMIT_UNSET;
        ck_assert_int_eq(phase_after(PHASE_LAUNCHED, &request, size), PHASE_FORBIDDEN);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_phase_allows_only_its_own_requests, 0, PHASE_COUNT);
    add_table_test(tests, a_request_has_one_size, turns);
    add_table_test(tests, folders_must_be_well_laid_out, layouts);
    tcase_add_test(tests, a_launchs_numbers_are_bounded);
    tcase_add_test(tests, a_launchs_strings_must_end);
    tcase_add_test(tests, rules_must_be_well_formed);
    tcase_add_test(tests, a_prepare_needs_a_key_and_every_limit_in_range);
}
