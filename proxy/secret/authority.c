#include "proxy/secret/authority.h"

#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#define DAY_S 86400L
#define LIFE_S (30 * DAY_S) /* longer than any session */
#define REMEMBERED 16

static X509 *authority;
static EVP_PKEY *authority_key, *server_key;

static X509 *begin(const char *organization, EVP_PKEY *key)
{
    X509 *certificate = must(X509_new());
    X509_NAME *name = X509_get_subject_name(certificate);
    uint64_t serial = 0;

    if (RAND_bytes((unsigned char *)&serial, sizeof serial) == 1 && X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial >> 1 | 1) &&
        X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) &&
        X509_gmtime_adj(X509_getm_notAfter(certificate), LIFE_S) &&
        X509_NAME_add_entry_by_txt(name, "O", MBSTRING_ASC, (const unsigned char *)organization, -1, -1, 0) &&
        X509_set_issuer_name(certificate, authority ? X509_get_subject_name(authority) : name) &&
        X509_set_pubkey(certificate, key))
        return certificate;
    X509_free(certificate);
    return NULL;
}

struct extension {
    int kind;
    const char *value;
};

/* Takes the certificate. */
static X509 *sign(X509 *certificate, const struct extension *extensions, size_t count)
{
    bool sound = certificate != NULL;
    X509V3_CTX context;

    X509V3_set_ctx(&context, authority ?: certificate, certificate, NULL, NULL, 0);
    for (size_t i = 0; sound && i < count; i++) {
        X509_EXTENSION *made = X509V3_EXT_nconf_nid(NULL, &context, extensions[i].kind, extensions[i].value);
        sound = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    if (sound && X509_sign(certificate, authority_key, EVP_sha256()))
        return certificate;
    X509_free(certificate);
    return NULL;
}

/* In OpenSSL's notation. A host's name has no character that means anything there. */
static void write_name(FILE *out, const struct destination *host)
{
    char text[DESTINATION_TEXT_BYTES];
    const char *address = destination_host_text(host, text) + (*text == '[');

    if (host->kind == HOST_ADDRESS)
        fprintf(out, "IP:%.*s", (int)strcspn(address, "]"), address);
    else
        fprintf(out, "DNS:%s", host->name);
}

/* A kind of name that has no permitted subtree is not constrained at all. */
static char *write_constraints(const struct destination *hosts, size_t count)
{
    bool has_name = false, has_address = false;
    char *text = NULL;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));

    fprintf(out, "critical");
    for (const struct destination *host = hosts; host < hosts + count; host++) {
        *(host->kind == HOST_ADDRESS ? &has_address : &has_name) = true;
        fprintf(out, ",permitted;");
        write_name(out, host);
        if (host->kind == HOST_ADDRESS)
            fprintf(out,
                    address_ipv4(&host->address) ? "/255.255.255.255" : "/ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff");
    }
    fprintf(out, "%s%s", has_name ? "" : ",permitted;DNS:invalid",
            has_address ? "" : ",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
    return must(fclose(out) == 0 ? text : NULL);
}

X509 *authority_start(const struct destination *hosts, size_t count)
{
    auto_free char *constraints = write_constraints(hosts, count);
    const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
        { NID_key_usage, "critical,keyCertSign,cRLSign" },
        { NID_subject_key_identifier, "hash" },
        { NID_name_constraints, constraints },
    };

    authority_key = EVP_EC_gen("P-256");
    server_key = EVP_EC_gen("P-256");
    if (authority_key && server_key)
        authority = sign(begin("Sallyport sandbox authority", authority_key), extensions, COUNT(extensions));
    return authority;
}

static X509 *issue(const struct destination *host)
{
    char name[DESTINATION_TEXT_BYTES + 8] = "";
    FILE *out = must(fmemopen(name, sizeof name, "w"));
    const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_authority_key_identifier, "keyid" },
        { NID_subject_alt_name, name },
    };

    write_name(out, host);
    return fclose(out) == 0 ? sign(begin("Sallyport sandbox proxy", server_key), extensions, COUNT(extensions)) : NULL;
}

bool authority_vouch(SSL *tls, const struct destination *host)
{
    static struct {
        struct destination host;
        X509 *certificate;
    } issued[REMEMBERED];
    static size_t oldest;
    size_t i = 0;

    while (i < COUNT(issued) && !(issued[i].certificate && destination_equals(&issued[i].host, host)))
        i++;
    if (i == COUNT(issued)) {
        i = oldest++ % COUNT(issued);
        X509_free(issued[i].certificate);
        issued[i].host = *host;
        issued[i].certificate = issue(host);
    }
    return issued[i].certificate && SSL_use_certificate(tls, issued[i].certificate) == 1 &&
           SSL_use_PrivateKey(tls, server_key) == 1;
}
