#include "tests/unit/unit.h"

#include "proto/base/locations.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>

void assert_refused(int status, const struct error *error, enum reason reason, const char *message)
{
    ck_assert_msg(status < 0, "accepted, but expected: %s", message);
    ck_assert_msg(strstr(error->message, message), "expected <%s> in <%s>", message, error->message);
    ck_assert_str_eq(reason_name(error->reason), reason_name(reason));
}

void assert_accepted(int status, const struct error *error)
{
    ck_assert_msg(status >= 0, "refused: %s", error->message);
}

const char *quoted(const char *format, ...)
{
    static char *kept;
    char *text;
    va_list args;

    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    ck_assert_int_ge(size, 0);
    for (int i = 0; i < size; i++)
        if (text[i] == '\'')
            text[i] = '"';
    free(kept);
    kept = text;
    return text;
}

char *repeated(const char *piece, size_t count)
{
    char *text = must(calloc(strlen(piece) * count + 1, 1)), *end = text;
    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, piece);
    return text;
}

void write_text(const char *path, const char *text)
{
    FILE *file = must(fopen(path, "we"));
    ck_assert_int_ge(fputs(text, file), 0);
    ck_assert_int_eq(fclose(file), 0);
}

int decode_request(const char *scope, const char *task, struct request *out, struct error *error)
{
    const char *text = quoted("{'version':1,'key':'" ANY_KEY_ID "','audience':'here','nonce':'0123456789abcdef',"
                              "'issued_at':100,'expires_at':160,'scope':{%s},'task':{%s}}",
                              scope, task);
    return request_decode(text, strlen(text), out, error);
}

static void enter_own_folder(void)
{
    char name[] = "test-XXXXXX";
    ck_assert_int_eq(chdir(must(mkdtemp(name))), 0);
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind, UNUSED struct FTW *walk)
{
    return remove(path);
}

int main(void)
{
    const char *temporary = getenv("TMPDIR");
    auto_free char *scratch = path_join(temporary && temporary[0] == '/' ? temporary : "/tmp", "sallyport-unit-XXXXXX");
    if (!mkdtemp(scratch) || chdir(scratch) < 0) {
        perror(scratch);
        return EXIT_FAILURE;
    }

    Suite *suite = suite_create(program_invocation_short_name);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, enter_own_folder, NULL);
    add_tests(tests);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 && passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
