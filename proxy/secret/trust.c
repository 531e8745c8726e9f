#include "proxy/secret/trust.h"

#include "proto/messages/variables.h"
#include "proxy/confine/confine.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdio.h>
#include <sys/socket.h>

#define MAX_ROOTS 1024
#define STORE_MAGIC 0xfeedfeed
#define STORE_VERSION 2
#define STORE_TRUSTED_ENTRY 2
/* What Java hashes before the store: the usual password in UTF-16, and a phrase that the format fixes. */
#define STORE_SALT "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"

static int roots_file = -1;
static struct passed_fds shown;
static struct bytes roots[MAX_ROOTS + 1]; /* in DER */
static size_t root_count;

void trust_open(const struct proxy *proxy)
{
    const int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
    uint32_t type;

    require(channel_receive(FD_PROXY_SOCKETS, &type, sizeof type, &shown, MSG_DONTWAIT) > 0 &&
                shown.count == TRUST_FILE_COUNT,
            "taking the files for its authority");
    if (*proxy->plan.roots)
        require((roots_file = open(proxy->plan.roots, flags)) >= 0, "opening the daemon's SSL_CERT_FILE");
    for (const char *const *path = usual_bundles; roots_file < 0 && *path; path++)
        roots_file = open(*path, flags);
}

/* Only certificates are taken, so a key in the same file goes no further. */
static void read_roots(void)
{
    BIO *in = must(BIO_new_fd(roots_file, BIO_CLOSE));
    BIO *buffered = BIO_push(must(BIO_new(BIO_f_buffer())), in);
    long size;

    while (root_count < MAX_ROOTS &&
           PEM_bytes_read_bio(&roots[root_count].data, &size, NULL, PEM_STRING_X509, buffered, NULL, NULL))
        roots[root_count++].size = (size_t)size;
    ERR_clear_error();
    BIO_free_all(buffered);
}

static void put_number(BIO *out, uint64_t number, int bytes)
{
    while (bytes-- > 0)
        BIO_write(out, &(uint8_t){ (uint8_t)(number >> 8 * bytes) }, 1);
}

static void put_text(BIO *out, const char *text)
{
    put_number(out, strlen(text), 2);
    BIO_puts(out, text);
}

/* In the format JKS, which every Java reads with no password. */
static bool write_store(BIO *out, size_t count)
{
    uint8_t digest[SHA_DIGEST_LENGTH];
    char *data, alias[24];

    BIO_write(out, STORE_SALT, sizeof STORE_SALT - 1);
    put_number(out, STORE_MAGIC, 4);
    put_number(out, STORE_VERSION, 4);
    put_number(out, count, 4);
    for (size_t i = 0; i < count; i++) {
        snprintf(alias, sizeof alias, "%zu", i);
        put_number(out, STORE_TRUSTED_ENTRY, 4);
        put_text(out, alias);
        put_number(out, 0, 8); /* when it was added */
        put_text(out, "X.509");
        put_number(out, roots[i].size, 4);
        BIO_write(out, roots[i].data, (int)roots[i].size);
    }
    long size = BIO_get_mem_data(out, &data);
    return EVP_Digest(data, (size_t)size, digest, NULL, EVP_sha1(), NULL) && BIO_write(out, digest, sizeof digest) > 0;
}

static bool save(BIO *from, size_t skipped, int file)
{
    char *data;
    size_t size = (size_t)BIO_get_mem_data(from, &data) - skipped;
    bool saved = write(file, data + skipped, size) == (ssize_t)size;

    BIO_free(from);
    return saved;
}

void trust_publish(X509 *authority)
{
    BIO *bundle = must(BIO_new(BIO_s_mem())), *store = must(BIO_new(BIO_s_mem()));
    int bundle_file = shown.fds[TRUST_FILE_BUNDLE];

    read_roots();
    measured_number("trusted_roots", root_count);
    int size = i2d_X509(authority, &roots[root_count].data);
    require(size > 0, "encoding its authority");
    roots[root_count].size = (size_t)size;
    /* The launcher has put the sandbox's own authorities there, if it has any. */
    BIO_puts(bundle, "\n");
    for (size_t i = lseek(bundle_file, 0, SEEK_END) > 0 ? root_count : 0; i <= root_count; i++)
        PEM_write_bio(bundle, PEM_STRING_X509, "", roots[i].data, (long)roots[i].size);
    require(save(bundle, 0, bundle_file) && write_store(store, root_count + 1) &&
                save(store, sizeof STORE_SALT - 1, shown.fds[TRUST_FILE_STORE]),
            "giving the sandbox its authority");
    passed_fds_close(&shown);
}

/* The sandbox's own authority is not among them. */
void trust_fill(X509_STORE *store)
{
    for (size_t i = 0; i < root_count; i++) {
        X509 *root = d2i_X509(NULL, &(const unsigned char *){ roots[i].data }, (long)roots[i].size);
        if (root)
            X509_STORE_add_cert(store, root);
        X509_free(root);
    }
    ERR_clear_error();
}
