#include "proto/base/text.h"
#include "proto/wire/keys.h"
#include "tests/unit/unit.h"

#include <sodium.h>
#include <sys/stat.h>

#define PEM(label, body) "-----BEGIN " label "-----\n" body "\n-----END " label "-----\n"

/* The example pair of RFC 8410, section 10. */
#define RFC_PUBLIC_BODY "MCowBQYDK2VwAyEAGb9ECWmEzf6FQbrBZ9w7lshQhqowtrbLDFw4rXAxZuE="
#define RFC_PUBLIC PEM("PUBLIC KEY", RFC_PUBLIC_BODY)
#define RFC_PRIVATE PEM("PRIVATE KEY", "MC4CAQAwBQYDK2VwBCIEINTuctv5E1hK1bbY8fdp+K06/nwoy/HU++CXqI9EdVhC")
#define RFC_PRIVATE_V2                                                                                                 \
    PEM("PRIVATE KEY",                                                                                                 \
        "MHICAQEwBQYDK2VwBCIEINTuctv5E1hK1bbY8fdp+K06/nwoy/HU++CXqI9EdVhC\n"                                           \
        "oB8wHQYKKoZIhvcNAQkJFDEPDA1DdXJkbGUgQ2hhaXJzgSEAGb9ECWmEzf6FQbrB\nZ9w7lshQhqowtrbLDFw4rXAxZuE=")

static struct error error;

static void shell(const char *command)
{
    ck_assert_msg(system(command) == 0, "failed: %s", command); // NOLINT(cert-env33-c): constant commands
}

/* RFC 8032, section 7.1, tests 1 and 2. */
static const struct {
    const char *seed, *public, *message, *signature;
} vectors[] = {
    { "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60",
      "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a", "",
      "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155"
      "5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b" },
    { "4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb",
      "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c", "\x72",
      "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da"
      "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00" },
};

START_TEST(a_key_read_from_pem_signs_as_rfc_8032_says)
{
    struct private_key made, key;
    uint8_t seed[32], signature[64];
    char pem[KEY_PEM_BYTES], hex[129];
    const char *message = vectors[_i].message;

    ck_assert_int_eq(sodium_hex2bin(seed, sizeof(seed), vectors[_i].seed, 64, NULL, NULL, NULL), 0);
    private_key_from_seed(seed, &made);
    private_key_to_pem(&made, pem);
    assert_accepted(private_key_parse(pem, strlen(pem), &key, &error), &error);
    ck_assert_str_eq(sodium_bin2hex(hex, sizeof(hex), key.public.raw, 32), vectors[_i].public);
    crypto_sign_detached(signature, NULL, (const uint8_t *)message, strlen(message), key.secret);
    ck_assert_str_eq(sodium_bin2hex(hex, sizeof(hex), signature, 64), vectors[_i].signature);
}
END_TEST

static const char *const private_forms[] = { RFC_PRIVATE, RFC_PRIVATE_V2 };

START_TEST(pem_is_as_rfc_8410_says)
{
    struct private_key key;
    char pem[KEY_PEM_BYTES];

    assert_accepted(private_key_parse(private_forms[_i], strlen(private_forms[_i]), &key, &error), &error);
    private_key_to_pem(&key, pem);
    ck_assert_str_eq(pem, RFC_PRIVATE);
    public_key_to_pem(&key.public, pem);
    ck_assert_str_eq(pem, RFC_PUBLIC);
}
END_TEST

START_TEST(openssl_reads_our_keys)
{
    struct private_key key;
    private_key_generate(&key);
    assert_accepted(key_pair_save(&key, "ours", &error), &error);
    shell("openssl pkey -in ours.key | cmp - ours.key && openssl pkey -in ours.key -pubout | cmp - ours.pub");
}
END_TEST

START_TEST(we_read_openssl_keys)
{
    struct private_key private;
    struct public_key public;
    struct bytes id;

    shell("openssl genpkey -algorithm ed25519 -out k.key && openssl pkey -in k.key -pubout -text -out k.pub && "
          "openssl pkey -in k.key -pubout -outform DER | tail -c 32 | sha256sum | cut -c 1-64 >id");
    assert_accepted(private_key_load("k.key", &private, &error), &error);
    assert_accepted(public_key_load("k.pub", &public, &error), &error);
    assert_accepted(file_read("id", KIB, &id, &error), &error);
    ck_assert_mem_eq(public.id, id.data, 64);
    ck_assert_str_eq(private.public.id, public.id);
    free(id.data);
}
END_TEST

#define MAKE_ONE "; make an Ed25519 pair with `sallyport keygen NAME`"
#define LABELLED(label) "this PEM block is labelled \"" label "\", and only plain Ed25519 keys are used" MAKE_ONE
#define NOT_PEM "this is not a PEM key: it has no BEGIN line for one" MAKE_ONE
#define NOT_ED25519 "the key is damaged, or is not an Ed25519 key" MAKE_ONE
#define IS_PUBLIC "this is a public key, where a private key belongs; use its .key file"
#define IS_PRIVATE                                                                                                     \
    "this is a private key, where a public key belongs; keep it secret, and use its .pub file or the output of "       \
    "`openssl pkey -pubout -in FILE`"

static const struct {
    const char *command, *as_public, *as_private;
} foreign[] = {
    { "openssl genrsa -out k 1024 2>log", IS_PRIVATE, NOT_ED25519 },
    { "openssl genrsa -traditional -out k 1024 2>log", LABELLED("RSA PRIVATE KEY"), LABELLED("RSA PRIVATE KEY") },
    { "openssl genrsa 1024 2>log | openssl pkey -pubout -out k", NOT_ED25519, IS_PUBLIC },
    { "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out k", IS_PRIVATE, NOT_ED25519 },
    { "openssl genpkey -algorithm x25519 -out k", IS_PRIVATE, NOT_ED25519 },
    { "openssl genpkey -algorithm x25519 | openssl pkey -pubout -out k", NOT_ED25519, IS_PUBLIC },
    { "openssl genpkey -algorithm ed448 -out k", IS_PRIVATE, NOT_ED25519 },
    { "openssl genpkey -algorithm ed25519 -aes128 -pass pass:test -out k", LABELLED("ENCRYPTED PRIVATE KEY"),
      LABELLED("ENCRYPTED PRIVATE KEY") },
    { "openssl genpkey -algorithm ed25519 -outform DER -out k", NOT_PEM, NOT_PEM },
};

START_TEST(other_openssl_keys_are_refused)
{
    struct private_key private;
    struct public_key public;

    shell(foreign[_i].command);
    assert_refused(public_key_load("k", &public, &error), &error, REASON_INVALID_REQUEST, "k: ");
    ck_assert_str_eq(error.message + strlen("k: "), foreign[_i].as_public);
    assert_refused(private_key_load("k", &private, &error), &error, REASON_INVALID_REQUEST, "k: ");
    ck_assert_str_eq(error.message + strlen("k: "), foreign[_i].as_private);
}
END_TEST

static const struct refusal not_public[] = {
    { "", "empty" },
    { "hello", "not a PEM key" },
    { RFC_PRIVATE, "a private key, where a public key belongs" },
    { RFC_PUBLIC RFC_PUBLIC, "more than one" },
    { RFC_PUBLIC RFC_PRIVATE, "a private key among them" },
    { "ssh-ed25519 AAAA comment", NOT_PEM },
    { PEM("OPENSSH PRIVATE KEY", "AAAA"), LABELLED("OPENSSH PRIVATE KEY") },
    { "-----BEGIN RSA PRIVATE KEY", NOT_PEM },
    { "-----BEGIN PRIVATE KEY MC4CAQAwBQYDK2VwBCIE-----", NOT_PEM },
    { "-----BEGIN PUBLIC KEY-----\n" RFC_PUBLIC_BODY, "END line" },
    { PEM("PUBLIC KEY", "!!!!"), "not base64" },
    { PEM("PUBLIC KEY", "MCowBQYDK2VwAyEA"), "damaged" },
    { PEM("PUBLIC KEY", "MCowBQYDK2VwAyEAAQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="), "not a valid Ed25519 point" },
};

START_TEST(what_is_no_public_key_is_named)
{
    struct public_key key;
    int status = public_key_parse(not_public[_i].input, strlen(not_public[_i].input), &key, &error);
    assert_refused(status, &error, REASON_INVALID_REQUEST, not_public[_i].message);
}
END_TEST

START_TEST(a_pasted_key_is_read)
{
    struct public_key key;
    char pem[KEY_PEM_BYTES];

    write_text("k",
               "\ufeff\r\n  -----BEGIN PUBLIC KEY-----\r\n\r\n\t" RFC_PUBLIC_BODY " \r\n  -----END PUBLIC KEY-----");
    assert_accepted(public_key_load("k", &key, &error), &error);
    public_key_to_pem(&key, pem);
    ck_assert_str_eq(pem, RFC_PUBLIC);
}
END_TEST

START_TEST(saving_is_private_and_never_overwrites)
{
    struct private_key key;
    struct stat status;

    umask(0);
    private_key_generate(&key);
    assert_accepted(key_pair_save(&key, "a", &error), &error);
    ck_assert(stat("a.key", &status) == 0 && (status.st_mode & 0777) == 0600);
    assert_refused(key_pair_save(&key, "a", &error), &error, REASON_INVALID_REQUEST, "a.key: already exists");

    write_text("b.pub", "kept");
    assert_refused(key_pair_save(&key, "b", &error), &error, REASON_INVALID_REQUEST, "b.pub: already exists");
    shell("test -s a.key && test ! -e b.key && grep -qx kept b.pub");
}
END_TEST

void add_tests(TCase *tests)
{
    add_table_test(tests, a_key_read_from_pem_signs_as_rfc_8032_says, vectors);
    add_table_test(tests, pem_is_as_rfc_8410_says, private_forms);
    tcase_add_test(tests, openssl_reads_our_keys);
    tcase_add_test(tests, we_read_openssl_keys);
    add_table_test(tests, other_openssl_keys_are_refused, foreign);
    add_table_test(tests, what_is_no_public_key_is_named, not_public);
    tcase_add_test(tests, a_pasted_key_is_read);
    tcase_add_test(tests, saving_is_private_and_never_overwrites);
}
