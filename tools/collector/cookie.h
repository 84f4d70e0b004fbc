// A cookie that proves, until it ends, that its bearer once had a token. Checking one needs only
// the token, so no collector remembers anything.
#pragma once

#include "net/token.h"

// "1.END.MAC", where END is in Unix seconds. The caller frees it.
NEVER_NULL char *cookie_create(const char *name, const char *token, int64_t end);

// Whether a Cookie header, which may be NULL, holds one of this name that one of the file's tokens
// made, and that lasts beyond `now`.
bool cookie_is_valid(const char *header, const char *name, struct token *tokens, int64_t now);
