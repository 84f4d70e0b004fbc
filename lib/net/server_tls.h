// A server's certificate and key, in files that may change. For server.c.
#pragma once

#include <gnutls/abstract.h>

#include "base/buf.h"

struct server_tls;

// Fails unless the files hold a pair now. The paths are borrowed.
struct server_tls *server_tls_create(const char *certificate_file, const char *key_file,
				     struct error *err);
void server_tls_destroy(struct server_tls *tls); // Accepts NULL.

// GnuTLS calls server_tls_retrieve() in each handshake, with no context. It gets the pair that its
// thread last gave to server_tls_use().
void server_tls_use(struct server_tls *tls);
gnutls_certificate_retrieve_function3 server_tls_retrieve;
