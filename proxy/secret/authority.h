/* The sandbox's own certificate authority. Its key exists only in this process. */
#pragma once

#include "proto/scope/destination.h"

#include <openssl/ssl.h>

/* Makes one that can sign for these hosts alone, and returns its certificate. NULL after a failure. */
X509 *authority_start(const struct destination *hosts, size_t count);
/* Gives that end of a connection a certificate for the host. */
bool authority_vouch(SSL *tls, const struct destination *host);
