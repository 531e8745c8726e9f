#include "daemon/config/ceilings.h"
#include "daemon/config/parse.h"
#include "daemon/monitor/sandbox/authorize.h"
#include "tests/unit/unit.h"

static struct client_key keys[] = { { .public.id = "bare" }, { .public.id = "tested" } };
static const struct config config = { .key_count = COUNT(keys), .keys = keys };
static struct grant *const grant = &keys[1].grant;
static struct sandbox_spec spec;
static struct hosts_request hosts;
static struct error error;

static void clear(void)
{
    grant_clear(grant);
}

static void set_grant(const char *members)
{
    const char *text = quoted("{%s}", members);
    auto_json struct json_object *object = NULL;

    grant_clear(grant);
    assert_accepted(json_parse(text, strlen(text), &object, &error), &error);
    assert_accepted(grant_from_json(object, grant, &error), &error);
}

/* `refused` is the part of the run that the refusal should name, or NULL. */
static void expect(const char *refused, const struct limits *limits)
{
    int status = authorize(&config, "tested", KIND_RUN, &spec, &hosts, limits, &error);

    if (refused)
        assert_refused(status, &error, REASON_REVOKED, quoted("s %s;", refused));
    else
        assert_accepted(status, &error);
}

static void add_folder(enum folder_use use, const char *path)
{
    spec.folders[spec.folder_count].use = use;
    stpcpy(spec.folders[spec.folder_count++].granted, path);
}

static const struct {
    const char *granted, *path;
    enum folder_use use;
    bool allowed;
} folders[] = {
    { "'read':['/a']", "/a", FOLDER_READ, true },
    { "'read':['/b','/a']", "/a/b", FOLDER_IMAGE, true },
    { "'read':['/']", "/a", FOLDER_OVERLAY, true },
    { "'write':['/a']", "/a", FOLDER_READ, true },
    { "'write':['/b','/a']", "/a/b", FOLDER_WRITE, true },
    { "", "/a", FOLDER_READ, false },
    { "", "/a", FOLDER_IMAGE, false },
    { "", "/a", FOLDER_OVERLAY, false },
    { "'read':['/a']", "/ab", FOLDER_READ, false },
    { "'read':['/ab']", "/a", FOLDER_READ, false },
    { "'write':['/a']", "/ab", FOLDER_WRITE, false },
    { "'read':['/a/b']", "/a", FOLDER_READ, false },
    { "'write':['/a']", "/", FOLDER_READ, false },
    { "'read':['/a']", "/a", FOLDER_WRITE, false },
    { "'read':['/a'],'write':['/a/b']", "/a", FOLDER_WRITE, false },
};

START_TEST(a_folder_needs_its_grant)
{
    set_grant(folders[_i].granted);
    add_folder(folders[_i].use, folders[_i].path);
    expect(folders[_i].allowed ? NULL : "folders", NULL);
}
END_TEST

START_TEST(each_folder_is_held_to_the_resolved_path)
{
    set_grant("'read':['/link']");
    free(grant->read->real);
    grant->read->real = must(strdup("/real"));
    add_folder(FOLDER_READ, "/real");
    expect(NULL, NULL);
    add_folder(FOLDER_READ, "/link");
    expect("folders", NULL);
}
END_TEST

START_TEST(each_port_needs_its_grant_in_its_direction)
{
    set_grant("'ports':{'connect':[1,2],'bind':[3]}");
    spec = (struct sandbox_spec){ NETWORK_PORTS, .connect = { 2, { 2, 1 } }, .bind = { 1, { 3 } } };
    expect(NULL, NULL);
    spec.connect.ports[1] = 3;
    expect("network", NULL);
    spec.connect.count = 1;
    spec.bind.ports[0] = 1;
    expect("network", NULL);
}
END_TEST

START_TEST(a_network_mode_needs_a_grant_even_with_empty_lists)
{
    set_grant("'hosts':['a.test:1']");
    spec.network = NETWORK_PROXY;
    expect(NULL, NULL);
    spec.network = NETWORK_PORTS;
    expect("network", NULL);
    set_grant("'ports':{'bind':[1]}");
    expect(NULL, NULL);
    spec.network = NETWORK_PROXY;
    expect("network", NULL);
}
END_TEST

static const struct {
    const char *rule;
    bool allowed;
} rules[] = {
    { "a.b.test:1", true }, { "*.b.test:1", true },   { "*.a.b.test:1", true }, { "192.0.2.1:1", true },
    { "a.test:2", false },  { "a.a.test:1", false },  { "*.a.test:1", false },  { "b.test:1", false },
    { "ab.test:1", false }, { "192.0.2.2:1", false }, { "a.b.test:2", false },
};

START_TEST(each_host_needs_its_grant)
{
    set_grant("'hosts':['a.test:1','*.b.test:1','192.0.2.1:1']");
    spec.network = NETWORK_PROXY;
    ck_assert_ptr_null(rule_parse("a.test:1", &hosts.rules[hosts.count++]));
    ck_assert_ptr_null(rule_parse(rules[_i].rule, &hosts.rules[hosts.count++]));
    expect(rules[_i].allowed ? NULL : "network", NULL);
}
END_TEST

START_TEST(each_limit_is_held_to_its_ceiling)
{
    set_grant("'limits':{'processes':8,'address_space_bytes':'1 GiB'}");
    struct limits limits = grant_ceilings(grant, KIND_RUN);

    ck_assert_uint_eq(limits.of[LIMIT_PROCESSES], 8);
    ck_assert_uint_eq(limits.of[LIMIT_WALL_MS], limit_specs[LIMIT_WALL_MS].ceiling);
    for (int i = 0; i < LIMIT_COUNT; i++) {
        if (i == LIMIT_STDERR_BYTES) /* a grant has no such ceiling, and only the core sees output */
            continue;
        expect(NULL, &limits);
        limits.of[i]++;
        expect("limits", &limits);
        limits.of[i]--;
    }
    limits.of[LIMIT_ADDRESS_SPACE_BYTES] = LIMIT_NONE;
    expect("limits", &limits);
}
END_TEST

START_TEST(debugging_needs_its_grant)
{
    spec.debug_syscalls = true;
    expect("syscalls", NULL);
    set_grant("'syscalls':['debug']");
    expect(NULL, NULL);
}
END_TEST

START_TEST(writing_roots_files_needs_its_grant)
{
    spec.write_root_owned = true;
    set_grant("'write':['/']");
    expect("folders", NULL);
    set_grant("'write':['/'],'write_root_owned':true");
    expect(NULL, NULL);
}
END_TEST

START_TEST(only_the_named_keys_grant_counts)
{
    set_grant("'read':['/a']");
    assert_accepted(authorize(&config, "bare", KIND_RUN, &spec, NULL, NULL, &error), &error);
    assert_refused(authorize(&config, "test", KIND_RUN, &spec, NULL, NULL, &error), &error, REASON_REVOKED,
                   "run's key");
    add_folder(FOLDER_READ, "/a");
    assert_refused(authorize(&config, "bare", KIND_RUN, &spec, NULL, NULL, &error), &error, REASON_REVOKED,
                   "run's folders");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear);
    add_table_test(tests, a_folder_needs_its_grant, folders);
    add_table_test(tests, each_host_needs_its_grant, rules);
    tcase_add_test(tests, each_folder_is_held_to_the_resolved_path);
    tcase_add_test(tests, each_port_needs_its_grant_in_its_direction);
    tcase_add_test(tests, a_network_mode_needs_a_grant_even_with_empty_lists);
    tcase_add_test(tests, each_limit_is_held_to_its_ceiling);
    tcase_add_test(tests, debugging_needs_its_grant);
    tcase_add_test(tests, writing_roots_files_needs_its_grant);
    tcase_add_test(tests, only_the_named_keys_grant_counts);
}
