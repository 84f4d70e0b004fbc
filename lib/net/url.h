// The address of an HTTP service, as given in a flag. It may hold a password.
#pragma once

#include "base/buf.h"

#define URL_MAX_BYTES 8192

struct url {
	char *base; // With any credentials; no query, and no slash at the end. Never log it.
	char *query; // Or NULL.
	char *name; // For messages: the base without credentials.
	bool secure, loopback, has_credentials;
};

// Takes only http and https. An error does not quote the text.
bool url_init(struct url *url, const char *text, struct error *err);
void url_deinit(struct url *url); // Accepts all zeros.

// Appends the address of `path` below it. `query` is NULL, or key, value, ..., NULL; they are
// escaped here, and a key with a NULL value is left out.
void url_append(const struct url *url, const char *path, const char *const *query, struct buf *out);
