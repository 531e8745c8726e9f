#include "daemon/core/sandbox/measured.h"
#include "tests/unit/unit.h"

static const struct ready sandbox = {
    .count = 6,
    .notes = {
        { CONTROL_NETWORK, NOTE_TEXT, "mode", .text = "first" },
        { CONTROL_ROOT, NOTE_NUMBER, "mounts", .number = UINT64_MAX },
        { CONTROL_NETWORK, NOTE_TEXT, "mode", .text = "\"},\\ \xc3\xa9" },
        { CONTROL_ROOT, NOTE_FLAG, "a \"mode\"", .number = 7 },
        { CONTROL_NETWORK, NOTE_FLAG, "proxy", .number = 0 },
        { CONTROL_CGROUP, NOTE_NUMBER, "mode", .number = 5 },
    },
};

static const struct ready proxy = { .count = 1, .notes = { { CONTROL_NETWORK, NOTE_NUMBER, "uid", .number = 9 } } };

/* By the strict parser, which refuses a name that comes twice. */
static struct json_object *written_and_read(const struct ready *its_proxy)
{
    auto_json struct json_object *written = measured_to_json(&sandbox, its_proxy, NULL);
    struct json_object *controls = NULL;
    struct error error;
    size_t size;

    const char *text = json_text(written, &size);
    assert_accepted(json_parse_object(text, size, &controls, &error), &error);
    return controls;
}

static void assert_control(struct json_object *controls, const char *name, const char *expected)
{
    ck_assert_str_eq(json_text(get_field(controls, name), NULL), expected);
}

START_TEST(any_valid_notes_make_valid_json)
{
    auto_json struct json_object *controls = written_and_read(NULL);

    ck_assert_uint_eq(get_length(controls), CONTROL_COUNT);
    assert_control(controls, "network", "{\"mode\":\"\\\"},\\\\ \xc3\xa9\",\"proxy\":false}");
    assert_control(controls, "root", "{\"mounts\":9223372036854775807,\"a \\\"mode\\\"\":true}");
    assert_control(controls, "cgroup", "{\"mode\":5}");
    assert_control(controls, "landlock", "{}");
}
END_TEST

START_TEST(only_the_proxy_speaks_for_the_proxy)
{
    auto_json struct json_object *controls = written_and_read(&proxy);

    assert_control(get_field(controls, "network"), "proxy", "{\"uid\":9}");
}
END_TEST

START_TEST(a_number_is_found_under_its_own_control)
{
    ck_assert_uint_eq(measured_number(&sandbox, CONTROL_CGROUP, "mode"), 5);
    ck_assert_uint_eq(measured_number(&sandbox, CONTROL_NETWORK, "mode"), 0);
    ck_assert_uint_eq(measured_number(&sandbox, CONTROL_ROOT, "mode"), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, any_valid_notes_make_valid_json);
    tcase_add_test(tests, only_the_proxy_speaks_for_the_proxy);
    tcase_add_test(tests, a_number_is_found_under_its_own_control);
}
