#include "tools/collector/cookie.h"

#include <gnutls/crypto.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

#define VERSION "1."
#define MAX_TRIED 4 // A browser sends several of one name if they have different paths.

char *cookie_create(const char *name, const char *token, int64_t end)
{
	uint8_t mac[32];
	SCOPED(mem_release) char *claim = mem_printf("%s=" VERSION "%" PRId64, name, end / SECOND);
	// It fails only for want of memory.
	if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, token, strlen(token), claim, strlen(claim), mac) <
	    0)
		abort();
	struct buf value = { 0 };
	buf_printf(&value, VERSION "%" PRId64 ".", end / SECOND);
	text_append_hex(&value, mac, sizeof(mac));
	return buf_text(&value);
}

static bool is_genuine(const char *name, const char *value, struct token *tokens, int64_t now)
{
	if (!text_starts_with(value, VERSION))
		return false;
	int64_t end = strtoll(value + strlen(VERSION), NULL, 10);
	if (end <= now / SECOND || end > INT64_MAX / SECOND)
		return false;
	SCOPED(mem_release) char *lines = token_copy(tokens);
	bool genuine = false;
	for (char *rest = lines, *token; (token = strsep(&rest, "\n"));) {
		SCOPED(mem_release) char *expected = cookie_create(name, token, end * SECOND);
		genuine |= token_same(expected, value);
	}
	return genuine;
}

bool cookie_is_valid(const char *header, const char *name, struct token *tokens, int64_t now)
{
	SCOPED(mem_release) char *copy = mem_string(header ? header : "");
	int tried = 0;
	for (char *rest = copy, *pair; tried < MAX_TRIED && (pair = strsep(&rest, ";"));) {
		if (strcmp(text_trim(strsep(&pair, "=")), name) != 0 || !pair)
			continue;
		if (is_genuine(name, text_trim(pair), tokens, now))
			return true;
		tried++;
	}
	return false;
}
