/* The authorities by which a real server is judged, and the files in which the sandbox finds its own. */
#pragma once

#include "proxy/proxy.h"

#include <openssl/x509.h>

/* While the proxy has the daemon's ids. It only opens files. */
void trust_open(const struct proxy *proxy);
/* Reads the host's authorities, and gives the sandbox its files. */
void trust_publish(X509 *authority);
/* Parsing them takes long, so it waits until a server is to be judged. */
void trust_fill(X509_STORE *store);
