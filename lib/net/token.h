// A bearer token in a file that may change. Threads may share one.
#pragma once

#include "base/buf.h"

#define TOKEN_MAX_BYTES (16 * KIB)
#define TOKEN_MAX_LISTED 64

struct token;

// Fails unless the file holds a token now. No error or log line ever quotes the file's contents.
struct token *token_create(const char *path, struct error *err);
// The same for a file with one or more, a line each, and perhaps comments. Any of them is equal,
// and a copy has them all, with newlines between.
struct token *token_create_list(const char *path, struct error *err);
void token_destroy(struct token *token); // Accepts NULL.

// Both read the file again. While it is missing or holds no token, as it may be halfway through a
// change, they warn once and use the last good one. The caller frees the copy.
NEVER_NULL char *token_copy(struct token *token);
// `offered` may be NULL. The time taken does not depend on the token's contents.
bool token_equals(struct token *token, const char *offered);
bool token_same(const char *secret, const char *offered); // Likewise. The secret is not empty.

// A file's bytes as a token, which the caller frees. It takes a BOM, UTF-16, any line end, and
// white space or quotes around the token. The result is printable ASCII, so it is safe in a header.
char *token_parse(const uint8_t *data, size_t size, struct error *err);
char *token_parse_list(const uint8_t *data, size_t size, struct error *err);
