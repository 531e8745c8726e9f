#include "proto/messages/variables.h"

#include "proto/messages/plan.h"
#include "proto/messages/proxy.h"

char *const base_variables[] = {
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    ("HOME=" HOME_DIR),
    "LANG=C.UTF-8",
    NULL,
};

/* No brackets round ::1 and no ranges, since some libraries refuse to start on either. */
#define OWN_NAMES "localhost,ip6-localhost," SANDBOX_NAME ",127.0.0.1,::1"

/* all_proxy is HTTP too: some libraries refuse to start on a SOCKS URL, unless an extra package is installed. */
char *const proxy_variables[] = {
    "http_proxy=" PROXY_URL,  "HTTP_PROXY=" PROXY_URL,
    "https_proxy=" PROXY_URL, "HTTPS_PROXY=" PROXY_URL,
    "all_proxy=" PROXY_URL,   "ALL_PROXY=" PROXY_URL,
    "no_proxy=" OWN_NAMES,    "NO_PROXY=" OWN_NAMES,
    "NODE_USE_ENV_PROXY=1",   NULL,
};

char *const trust_variables[] = {
    "SSL_CERT_FILE=" TRUST_BUNDLE,     "CURL_CA_BUNDLE=" TRUST_BUNDLE,    "REQUESTS_CA_BUNDLE=" TRUST_BUNDLE,
    "PIP_CERT=" TRUST_BUNDLE,          "GIT_SSL_CAINFO=" TRUST_BUNDLE,    "NODE_EXTRA_CA_CERTS=" TRUST_BUNDLE,
    "CARGO_HTTP_CAINFO=" TRUST_BUNDLE, "npm_config_cafile=" TRUST_BUNDLE, NULL,
};

/* Git must not try to read a hidden file. It passes over a new one, and knows a tracked one by its size and time. */
char *const git_variables[] = {
    "GIT_CONFIG_COUNT=3",
    "GIT_CONFIG_KEY_0=core.excludesFile",
    ("GIT_CONFIG_VALUE_0=" GIT_EXCLUDES),
    "GIT_CONFIG_KEY_1=core.checkStat",
    "GIT_CONFIG_VALUE_1=minimal",
    "GIT_CONFIG_KEY_2=core.trustCtime",
    "GIT_CONFIG_VALUE_2=false",
    NULL,
};

const char *const usual_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    NULL,
};
