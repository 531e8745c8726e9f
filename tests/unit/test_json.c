#include "tests/unit/unit.h"

static struct error error;

static int parse(const char *text, struct json_object **out)
{
    /* An exact copy with no NUL after it, so that a sanitizer sees any read past the end. */
    size_t size = strlen(text);
    auto_free void *copy = must(malloc(MAX(size, 1)));
    memcpy(copy, text, size); // NOLINT(bugprone-not-null-terminated-result)
    return json_parse(copy, size, out, &error);
}

static const struct refusal malformed[] = {
    { " \n", "empty" },
    { "{\r\n \"\u00e9\": 1, \"\\u00e9\": 2}", "line 2, column 10: duplicate key \"\u00e9\"" },
    { "{\"a\":{\"b\":null,\"b\":1}}", "duplicate key \"b\" (in a)" },
    { "{\"a\\u0000b\":1}", "NUL in a field name" },
    { "{\"a\":1,\n}", "line 1, column 7: trailing comma" },
    { "[1,]", "trailing comma" },
    { "{ // why\n}", "comment" },
    { "{} /* why */", "comment" },
    { "{'a':1}", "single quotes" },
    { "{\u201ca\u201d:1}", "curly quotes" },
    { "{a:1}", "field name in double quotes" },
    { "{\"a\" 1}", "expected ':'" },
    { "[1 2]", "expected ',' or ']'" },
    { "[NaN]", "NaN" },
    { "[-Infinity]", "Infinity" },
    { "[True]", "lower case" },
    { "\ufeff{}", "byte-order mark" },
    { "{}{}", "trailing text" },
    { "[01]", "leading zero" },
    { "[1.]", "digit" },
    { "[1e]", "digit" },
    { "[+1]", "a value" },
    { "[2s]", "needs double quotes" },
    { "[1e999]", "out of range" },
    { "[-9223372036854775809]", "out of range" },
    { "{\"a\":{\"b\":[0,9223372036854775808]}}", "(in a.b[1])" },
    { "\"\\x\"", "bad escape" },
    { "\"\\u12g4\"", "bad escape" },
    { "\"\\ud800\"", "lone surrogate" },
    { "\"\\udc00\\udc00\"", "lone surrogate" },
    { "\"a\nb\"", "line break" },
    { "\"a\tb\"", "control character" },
    { "\"\xc0\x80\"", "UTF-8" },
    { "\"\xe0\x9f\xbf\"", "UTF-8" },
    { "\"\xed\xa0\x80\"", "UTF-8" },
    { "\"\xf4\x90\x80\x80\"", "UTF-8" },
    { "\"\xe2\x82", "UTF-8" },
};

START_TEST(names_each_mistake)
{
    struct json_object *value;
    assert_refused(parse(malformed[_i].input, &value), &error, REASON_INVALID_REQUEST, malformed[_i].message);
    ck_assert_ptr_null(value);
}
END_TEST

static const char sample[] =
    "{ \"n\": [0, -1.5e+3, 9223372036854775807, -9223372036854775808],\r\n\t\"\": {},"
    "\"w\": [true, false, null, []], \"s\": \"\\\"\\\\\\/\\n\\u0000\\u00e9\\ud83d\\ude00\u20ac\" }";

START_TEST(reads_and_writes_every_kind_of_value)
{
    auto_json struct json_object *value = NULL;
    assert_accepted(parse(sample, &value), &error);
    ck_assert_str_eq(json_text(value, NULL),
                     "{\"n\":[0,-1.5e+3,9223372036854775807,-9223372036854775808],\"\":{},"
                     "\"w\":[true,false,null,[]],\"s\":\"\\\"\\\\/\\n\\u0000\u00e9\U0001f600\u20ac\"}");
}
END_TEST

START_TEST(refuses_every_truncation)
{
    for (size_t size = 0; size < strlen(sample); size++) {
        auto_free char *start = must(strndup(sample, size));
        struct json_object *value;
        ck_assert_int_eq(parse(start, &value), -1);
    }
}
END_TEST

static const char *const specials[] = { "\"", "\\", "\n", "\x01", "\x1f", "\x7f", "/", "\u00e9", "\U0001f600" };

START_TEST(long_strings_match_json_c_wherever_a_special_byte_falls)
{
    for (size_t at = 0; at < 90; at++) {
        auto_free char *text = repeated("x", 94);
        memmove(text + at, specials[_i], strlen(specials[_i]));
        auto_json struct json_object *ours = json_object_new_object(), *back = NULL;
        auto_json struct json_object *theirs = json_object_new_string(text);

        put_string(ours, "s", text);
        ck_assert_str_eq(json_text(get_field(ours, "s"), NULL), json_text(theirs, NULL));
        assert_accepted(parse(json_text(ours, NULL), &back), &error);
        ck_assert_str_eq(get_string(back, "s"), text);
    }
}
END_TEST

START_TEST(bounds_depth_and_values)
{
    for (size_t excess = 0; excess <= 1; excess++) {
        auto_free char *open = repeated("[", JSON_MAX_DEPTH + excess);
        auto_free char *close = repeated("]", JSON_MAX_DEPTH + excess);
        auto_free char *items = repeated("0,", JSON_MAX_VALUES - 2 + excess);
        auto_json struct json_object *deep = NULL, *wide = NULL;
        ck_assert_int_eq(parse(quoted("%s%s", open, close), &deep), -(int)excess);
        ck_assert_int_eq(parse(quoted("[%s0]", items), &wide), -(int)excess);
    }
    assert_refused(-1, &error, REASON_INVALID_REQUEST, "too many values");
}
END_TEST

START_TEST(bytes_survive_and_are_bounded)
{
    auto_json struct json_object *object = json_object_new_object();
    struct bytes back;

    put_bytes(object, "b", "\xff\xff\xff", 4);
    ck_assert_str_eq(json_text(object, NULL), "{\"b\":\"////AA==\"}");
    assert_refused(field_bytes(object, "a", "b", 3, &back, &error), &error, REASON_TOO_LARGE, "a.b: is too large");
    ck_assert_int_eq(field_bytes(object, "a", "absent", 4, &back, &error), 0);
    ck_assert_int_eq(field_bytes(object, "a", "b", 4, &back, &error), 1);
    ck_assert_mem_eq(back.data, "\xff\xff\xff", 4);
    free(back.data);
}
END_TEST

START_TEST(a_file_must_hold_an_object)
{
    struct json_object *value;
    write_text("list.json", "\ufeff\r\n[]\r\n");
    assert_refused(json_read_file("list.json", KIB, &value, &error), &error, REASON_INVALID_REQUEST,
                   "list.json: expected a JSON object");
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, names_each_mistake, malformed);
    tcase_add_test(tests, reads_and_writes_every_kind_of_value);
    tcase_add_test(tests, refuses_every_truncation);
    add_table_test(tests, long_strings_match_json_c_wherever_a_special_byte_falls, specials);
    tcase_add_test(tests, bounds_depth_and_values);
    tcase_add_test(tests, bytes_survive_and_are_bounded);
    tcase_add_test(tests, a_file_must_hold_an_object);
}
