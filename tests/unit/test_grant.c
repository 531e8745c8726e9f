#include "daemon/config/cores.h"
#include "daemon/config/grant.h"
#include "daemon/config/parse.h"
#include "tests/unit/unit.h"

#define BUFFERED "'argv':['true']"
#define STREAMED BUFFERED ",'stream_output':true"

static struct error error;
static struct request request;
static struct grant grant;
static struct limits effective;

static void clear(void)
{
    request_clear(&request);
    grant_clear(&grant);
}

static void set_grant(const char *members)
{
    const char *text = quoted("{%s}", members);
    auto_json struct json_object *object = NULL;

    grant_clear(&grant);
    assert_accepted(json_parse(text, strlen(text), &object, &error), &error);
    assert_accepted(grant_from_json(object, &grant, &error), &error);
}

static int check(const char *granted, const char *scope, const char *task)
{
    set_grant(granted);
    request_clear(&request);
    assert_accepted(decode_request(scope, task, &request, &error), &error);
    return grant_check(&grant, &request, &effective, &error);
}

static const struct {
    const char *scope, *enough, *too_little, *message;
} needs[] = {
    { "'limits':{'wall_ms':600001}", "'limits':{'wall_ms':'600.001s'}", "", "scope.limits.wall_ms" },
    { "'limits':{'processes':9}", "", "'limits':{'processes':8}", "scope.limits.processes: 9 is above" },
    { "'limits':{'cpu_ms':600000}", "", "'limits':{'wall_ms':1}", "scope.limits.cpu_ms" },
    { "'workspace':{'path':'/a/b'}", "'write':['/a']", "'read':['/a']", "may not write /a/b" },
    { "'workspace':{'path':'/ab','mode':'ro'}", "'write':['/']", "'read':['/a']", "may not read /ab" },
    { "'workspace':{'path':'/a','mode':'overlay'}", "'read':['/a/']", "'read':['/a/b']", "scope.workspace.path" },
    { "'mounts':[{'path':'/a'},{'path':'/b'}]", "'read':['/a','/b']", "'read':['/a']", "scope.mounts[1].path" },
    { "'root':'/a'", "'read':['/a']", "'read':[]", "scope.root" },
    { "'syscalls':'debug'", "'syscalls':['debug']", "'syscalls':[]", "scope.syscalls" },
    { "'network':{'mode':'proxy','hosts':['a.test:1']}", "'hosts':['a.test:1']", "'hosts':['a.test:10']", "hosts[0]" },
    { "'network':{'mode':'ports','bind':[1]}", "'ports':{'bind':[1]}", "'ports':{'connect':[1]}", "network.bind" },
    { "'network':{'mode':'ports','connect':[1]}", "'ports':{'connect':[1]}", "'ports':{'bind':[1]}",
      "network.connect" },
    { "'network':{'mode':'ports'}", "'ports':{'bind':[1]}", "", "scope.network.mode" },
    { "'network':{'mode':'proxy'}", "'hosts':['a.test:1']", "", "scope.network.mode" },
};

START_TEST(a_scope_needs_its_grant)
{
    assert_refused(check(needs[_i].too_little, needs[_i].scope, BUFFERED), &error, REASON_SCOPE_DENIED,
                   needs[_i].message);
    assert_accepted(check(needs[_i].enough, needs[_i].scope, BUFFERED), &error);
    ck_assert(limits_are_valid(&effective));

    ck_assert(grant_still_allows(&grant, &request, &effective));
    set_grant(needs[_i].too_little);
    ck_assert(!grant_still_allows(&grant, &request, &effective));
}
END_TEST

START_TEST(defaults_yield_to_ceilings)
{
    assert_accepted(check("", "'limits':{'wall_ms':2000}", BUFFERED), &error);
    ck_assert_uint_eq(effective.of[LIMIT_CPU_MS], 2000ULL * online_cores());
    ck_assert_uint_eq(effective.of[LIMIT_MEMORY_BYTES], 512 * MIB);
    ck_assert_uint_eq(effective.of[LIMIT_ADDRESS_SPACE_BYTES], LIMIT_NONE);

    set_grant("'limits':{'address_space_bytes':'1G'}");
    ck_assert(!grant_still_allows(&grant, &request, &effective));

    assert_accepted(check("'limits':{'memory_bytes':'64M','address_space_bytes':'1G','cpu_ms':5}", "", BUFFERED),
                    &error);
    ck_assert_uint_eq(effective.of[LIMIT_CPU_MS], 5);
    ck_assert_uint_eq(effective.of[LIMIT_MEMORY_BYTES], 64 * MIB);
    ck_assert_uint_eq(effective.of[LIMIT_ADDRESS_SPACE_BYTES], GIB);
}
END_TEST

static const struct {
    const char *limits, *task;
    uint64_t output, collect;
    const char *refusal;
} results[] = {
    { "'limits':{}", BUFFERED, 8 * MIB, 12 * MIB },
    { "'limits':{'output_bytes':20971520}", BUFFERED, 20 * MIB, 0 },
    { "'limits':{'collect_bytes':19922944}", BUFFERED, MIB, 19 * MIB },
    { "'limits':{'collect_bytes':20971520}", STREAMED, 8 * MIB, 20 * MIB },
    { "'limits':{'output_bytes':1073741824}", STREAMED, GIB, 12 * MIB },
    { "'limits':{'output_bytes':20971521}", BUFFERED, .refusal = "task.stream_output" },
    { "'limits':{'output_bytes':20971520,'collect_bytes':1}", BUFFERED, .refusal = "task.stream_output" },
    { "'limits':{'collect_bytes':20971521}", STREAMED, .refusal = "scope.limits.collect_bytes" },
    { "'limits':{'collect_files':10001}", STREAMED, .refusal = "scope.limits.collect_files" },
};

START_TEST(a_result_fits_one_message_whatever_the_grant)
{
    int status = check("'limits':{'collect_bytes':'1G','collect_files':99999}", results[_i].limits, results[_i].task);

    if (results[_i].refusal) {
        assert_refused(status, &error, REASON_SCOPE_DENIED, results[_i].refusal);
    } else {
        assert_accepted(status, &error);
        ck_assert_uint_eq(effective.of[LIMIT_OUTPUT_BYTES], results[_i].output);
        ck_assert_uint_eq(effective.of[LIMIT_COLLECT_BYTES], results[_i].collect);
    }
}
END_TEST

START_TEST(finds_the_outermost_folder)
{
    const char *below;

    set_grant("'read':['/a/b/c','/a'],'write':['/a/b']");
    ck_assert_str_eq(grant_find_folder(&grant, "/a/b/c", false, &below)->real, "/a");
    ck_assert_str_eq(below, "b/c");
    ck_assert_str_eq(grant_find_folder(&grant, "/a/b", true, &below)->real, "/a/b");
    ck_assert_str_eq(below, "");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear);
    add_table_test(tests, a_scope_needs_its_grant, needs);
    tcase_add_test(tests, defaults_yield_to_ceilings);
    add_table_test(tests, a_result_fits_one_message_whatever_the_grant, results);
    tcase_add_test(tests, finds_the_outermost_folder);
}
