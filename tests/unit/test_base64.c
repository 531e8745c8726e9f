#include "proto/base/base64.h"
#include "tests/unit/unit.h"

#include <sodium.h>

START_TEST(agrees_with_libsodium_at_every_length)
{
    static const int variants[] = { sodium_base64_VARIANT_ORIGINAL, sodium_base64_VARIANT_ORIGINAL_NO_PADDING,
                                    sodium_base64_VARIANT_URLSAFE, sodium_base64_VARIANT_URLSAFE_NO_PADDING };
    const uint8_t seed[randombytes_SEEDBYTES] = { 0 };

    for (size_t size = 0; size <= 300; size++) {
        auto_free uint8_t *data = must(malloc(MAX(size, 1)));
        char ours[512] = "", theirs[512];
        randombytes_buf_deterministic(data, size, seed);
        base64_encode(ours, data, size);
        ck_assert_str_eq(ours, sodium_bin2base64(theirs, sizeof(theirs), data, size, variants[0]));

        for (size_t i = 0; i < COUNT(variants); i++) {
            struct bytes back;
            sodium_bin2base64(theirs, sizeof(theirs), data, size, variants[i]);
            ck_assert_int_eq(base64_decode(theirs, strlen(theirs), &back), 0);
            ck_assert_uint_eq(back.size, size);
            ck_assert(memcmp(back.data, data, size) == 0 && back.data[size] == 0);
            free(back.data);
        }
    }
}
END_TEST

static const char *const malformed[] = {
    "Q",    "QQ=", "Q===",  "====",   "QQ=A",    "QQ==QQ==", "QR==",
    "QUJ=", "QR",  "QU JD", "QUJD\n", "QUJ\xff", "+AAA_AAA", "QUJD====",
};

START_TEST(refuses_malformed_text)
{
    struct bytes out;
    ck_assert_int_eq(base64_decode(malformed[_i], strlen(malformed[_i]), &out), -1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, agrees_with_libsodium_at_every_length);
    add_table_test(tests, refuses_malformed_text, malformed);
}
