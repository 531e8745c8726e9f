#include "tests/unit/unit.h"

#define ARGV "'argv':['true']"

static struct error error;
static struct request request;

static void clear(void)
{
    request_clear(&request);
}

START_TEST(what_is_left_out_has_its_default)
{
    assert_accepted(decode_request("", ARGV, &request, &error), &error);
    ck_assert(request.issued_at == 100 && request.expires_at == 160);
    ck_assert_str_eq(request.audience, "here");
    ck_assert(request.scope.workspace_mode == WORKSPACE_NONE && request.scope.network == NETWORK_NONE);
    ck_assert(!request.scope.debug_syscalls && !request.scope.cgroup_optional && !request.task.cwd);
    for (int i = 0; i < LIMIT_COUNT; i++)
        ck_assert(request.scope.limits.of[i] == LIMIT_UNSET);
}
END_TEST

START_TEST(reads_a_whole_scope)
{
    const struct scope *scope = &request.scope;
    const char *text = "'limits':{'wall_ms':2000},'workspace':{'path':'//srv/./job..7/'},'root':'/.',"
                       "'mounts':[{'path':'/opt/venv/'},{'path':'/etc','target':'/devices'}],'syscalls':'debug',"
                       "'cgroup':'optional','network':{'mode':'ports','connect':[80,443,80],'bind':[65535]}";

    assert_accepted(decode_request(text, ARGV, &request, &error), &error);
    auto_json struct json_object *limits = limits_to_json(&scope->limits);
    ck_assert_str_eq(json_text(limits, NULL), "{\"wall_ms\":2000}");
    ck_assert_str_eq(scope->workspace, "/srv/job..7");
    ck_assert_str_eq(scope->root, "/");
    ck_assert_str_eq(scope->mounts[0].target, "/opt/venv");
    ck_assert_str_eq(scope->mounts[1].target, "/devices");
    ck_assert(scope->workspace_mode == WORKSPACE_RW && scope->debug_syscalls && scope->cgroup_optional);
    ck_assert(scope->network == NETWORK_PORTS && scope->connect.count == 2 && scope->bind.ports[0] == 65535);
}
END_TEST

START_TEST(reads_a_whole_task)
{
    const struct task *task = &request.task;
    const char *text = "'argv':['sh',''],'env':{'A':'b=c'},'cwd':'src','stdin':'/wA=','stream_stdin':true,"
                       "'files':{'a/b':{'data':'aGk=','executable':true},'a/bc':{'data':''}},"
                       "'collect':['./out/*.png','/work/**/x/','.']";

    assert_accepted(decode_request("", text, &request, &error), &error);
    ck_assert(task->arg_count == 2 && task->variable_count == 1 && task->file_count == 2 && task->pattern_count == 3);
    ck_assert_str_eq(task->variables[0], "A=b=c");
    ck_assert_str_eq(task->cwd, "src");
    ck_assert(task->input.size == 2 && task->input.data[0] == 0xff && task->stream_stdin && !task->stream_output);
    ck_assert_str_eq(task->files[0].name, "a/b");
    ck_assert_str_eq((char *)task->files[0].content.data, "hi");
    ck_assert(task->files[0].executable && !task->files[1].executable);
    ck_assert_str_eq(task->patterns[0], "out/*.png");
    ck_assert_str_eq(task->patterns[1], "**/x");
    ck_assert_str_eq(task->patterns[2], "**");
    ck_assert_ptr_null(strstr(json_text(request.json, NULL), "aGk="));
}
END_TEST

#define WHO "'version':1,'key':'" ANY_KEY_ID "','audience':'a'"
#define NONCE ",'nonce':'0123456789abcdef'"

static const struct refusal bad_payloads[] = {
    { "[]", "payload: expected a JSON object" },
    { "{}", "version: is required" },
    { "{'version':2,'new':1}", "version: must be 1" },
    { "{'version':1.0}", "version: must be an integer" },
    { "{'version':1,'scoep':{}}", "scoep: unknown field; did you mean \"scope\"?" },
    { "{" WHO ",'nonce':'0123456789abcd\u00e9','issued_at':1,'expires_at':2}", "nonce: must be 16 to 128" },
    { "{" WHO NONCE ",'issued_at':-1,'expires_at':2}", "issued_at: must be from 0" },
    { "{" WHO NONCE ",'issued_at':2,'expires_at':2}", "expires_at: must be later" },
    { "{" WHO NONCE ",'issued_at':1,'expires_at':2}", "task.argv: is required" },
    { "{" WHO NONCE ",'issued_at':1,'expires_at':2,'scope':null}", "scope: must be an object, not null" },
};

START_TEST(refuses_a_bad_payload)
{
    const char *text = quoted("%s", bad_payloads[_i].input);
    int status = request_decode(text, strlen(text), &request, &error);
    assert_refused(status, &error, REASON_INVALID_REQUEST, bad_payloads[_i].message);
}
END_TEST

static const struct refusal bad_scopes[] = {
    { "'limits':{'wall_ms':0}", "scope.limits.wall_ms: must be from 1" },
    { "'limits':{'wall_ms':'2s'}", "scope.limits.wall_ms: must be an integer" },
    { "'limits':{'wall_ms':18446744073709551616}", "scope.limits.wall_ms" },
    { "'limits':{'memory':1}", "did you mean \"memory_bytes\"?" },
    { "'workspace':{}", "scope.workspace.path: is required" },
    { "'workspace':{'path':'a'}", "scope.workspace.path: must be an absolute path" },
    { "'workspace':{'path':'/a/../b'}", "\"..\"" },
    { "'workspace':{'path':'/a','mode':'x'}", "the choices are rw, ro, overlay" },
    { "'root':'/a\\n'", "scope.root: must not contain unprintable" },
    { "'mounts':[null]", "scope.mounts[0]: must be an object" },
    { "'mounts':[{'path':'/tmp/'}]", "scope.mounts[0].target: the sandbox needs /tmp" },
    { "'mounts':[{'path':'/a','target':'/./proc/1'}]", "the sandbox needs /proc/1" },
    { "'mounts':[{'path':'/a'},{'path':'/b','target':'/a/'}]", "scope.mounts[1].target: duplicate" },
    { "'network':{'hosts':[]}", "scope.network.hosts: needs scope.network.mode \"proxy\"" },
    { "'network':{'mode':'proxy','bind':[1]}", "scope.network.bind: needs" },
    { "'network':{'mode':'proxy','hosts':[1]}", "scope.network.hosts[0]: must be a string" },
    { "'network':{'mode':'ports','connect':[1,65536]}", "scope.network.connect[1]: must be from 1 to 65535" },
    { "'syscalls':['debug']", "scope.syscalls: must be a string" },
    { "'cgroup':'optinal'", "did you mean \"optional\"?" },
};

START_TEST(refuses_a_bad_scope)
{
    int status = decode_request(bad_scopes[_i].input, ARGV, &request, &error);
    assert_refused(status, &error, REASON_INVALID_REQUEST, bad_scopes[_i].message);
}
END_TEST

static const struct refusal bad_tasks[] = {
    { "'argv':[]", "task.argv: must not be empty" },
    { "'argv':['']", "task.argv[0]: must not be empty" },
    { "'argv':['a','b\\u0000']", "task.argv[1]: must not contain NUL" },
    { ARGV ",'env':{'A=':''}", "task.env: the name \"A=\"" },
    { ARGV ",'env':{'':''}", "task.env: the name \"\"" },
    { ARGV ",'env':{'A':1}", "task.env.A: must be a string" },
    { ARGV ",'cwd':''", "task.cwd: must not be empty" },
    { ARGV ",'stdin':'!'", "task.stdin: is not valid base64" },
    { ARGV ",'stream_output':1", "task.stream_output: must be true or false" },
    { ARGV ",'files':{'/a':{}}", "task.files[\"/a\"]: must be relative" },
    { ARGV ",'files':{'a/../b':{}}", "\"..\"" },
    { ARGV ",'files':{'a//b':{}}", "empty or \".\" component" },
    { ARGV ",'files':{'':{}}", "empty or \".\" component" },
    { ARGV ",'files':{'a\\u202e':{}}", "unprintable" },
    { ARGV ",'files':{'a/b/c':{'data':''},'a':{'data':''}}", "needs \"a\" as a folder" },
    { ARGV ",'files':{'a':{}}", "task.files[\"a\"].data: is required" },
    { ARGV ",'files':{'a':'aGk='}", "task.files[\"a\"]: must be an object" },
    { ARGV ",'collect':['/workshop']", "task.collect[0]: must be relative" },
    { ARGV ",'collect':['a','/work/../etc']", "task.collect[1]: must not contain a \"..\"" },
    { ARGV ",'collect':['']", "task.collect[0]: must not be empty" },
};

START_TEST(refuses_a_bad_task)
{
    int status = decode_request("", bad_tasks[_i].input, &request, &error);
    assert_refused(status, &error, REASON_INVALID_REQUEST, bad_tasks[_i].message);
}
END_TEST

START_TEST(takes_files_for_a_read_only_workspace)
{
    int status =
        decode_request("'workspace':{'path':'/a','mode':'ro'}", ARGV ",'files':{'a':{'data':''}}", &request, &error);
    ck_assert_int_eq(status, 0);
    ck_assert_uint_eq(request.task.file_count, 1);
}
END_TEST

static const struct {
    const char *before, *piece, *after;
    size_t most;
    enum reason reason;
    const char *message;
} bounds[] = {
    { "'argv':['a'", ",''", "]", TASK_MAX_ARGS - 1, REASON_INVALID_REQUEST, "task.argv: has too many" },
    { "'env':{'A':''},'argv':['", "x", "']", TASK_STRINGS_MAX_BYTES - 4, REASON_TOO_LARGE, "task.argv and task.env" },
    { ARGV ",'cwd':'", "x", "'", SCOPE_PATH_BYTES - 1, REASON_TOO_LARGE, "task.cwd: is too long" },
    { ARGV ",'files':{'a", "/a", "':{'data':''}}", TASK_MAX_DEPTH - 1, REASON_INVALID_REQUEST, "too deep" },
    { ARGV ",'files':{'", "a", "':{'data':''}}", NAME_MAX, REASON_TOO_LARGE, "component longer" },
    { ARGV ",'collect':['a'", ",'a'", "]", TASK_MAX_PATTERNS - 1, REASON_INVALID_REQUEST,
      "task.collect: has too many" },
    { ARGV ",'collect':['", "a", "']", TASK_PATTERN_BYTES - 1, REASON_TOO_LARGE, "task.collect[0]: is too long" },
};

static int decode_with_pieces(int row, size_t count)
{
    auto_free char *pieces = repeated(bounds[row].piece, count);
    request_clear(&request);
    return decode_request("", quoted("%s%s%s", bounds[row].before, pieces, bounds[row].after), &request, &error);
}

START_TEST(each_bound_is_exact)
{
    assert_accepted(decode_with_pieces(_i, bounds[_i].most), &error);
    assert_refused(decode_with_pieces(_i, bounds[_i].most + 1), &error, bounds[_i].reason, bounds[_i].message);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear);
    tcase_add_test(tests, what_is_left_out_has_its_default);
    tcase_add_test(tests, reads_a_whole_scope);
    tcase_add_test(tests, reads_a_whole_task);
    add_table_test(tests, refuses_a_bad_payload, bad_payloads);
    add_table_test(tests, refuses_a_bad_scope, bad_scopes);
    add_table_test(tests, refuses_a_bad_task, bad_tasks);
    tcase_add_test(tests, takes_files_for_a_read_only_workspace);
    add_table_test(tests, each_bound_is_exact, bounds);
}
