#include "net/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <errno.h>
#include <strings.h>

#include "base/text.h"

static void parsed_release(CURLU **parsed)
{
	curl_url_cleanup(*parsed);
}

// The caller frees it. NULL if the URL has no such part.
static char *copy_part(CURLU *parsed, CURLUPart which)
{
	char *part = NULL;
	if (curl_url_get(parsed, which, &part, 0) != CURLUE_OK)
		return NULL;
	char *copy = mem_string(part);
	curl_free(part);
	return copy;
}

static char *copy_without_final_slashes(CURLU *parsed)
{
	char *text = copy_part(parsed, CURLUPART_URL);
	for (size_t end = text ? strlen(text) : 0; end && text[end - 1] == '/'; end--)
		text[end - 1] = 0;
	return text;
}

static bool is_loopback(const char *host)
{
	struct in_addr address;
	if (inet_pton(AF_INET, host, &address) == 1)
		return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
	return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

bool url_init(struct url *url, const char *text, struct error *err)
{
	*url = (struct url){ .secure = strncasecmp(text, "https://", 8) == 0 };
	if (!url->secure && strncasecmp(text, "http://", 7) != 0)
		return error_set(err, EINVAL, "the URL must start with http:// or https://");
	if (strlen(text) > URL_MAX_BYTES)
		return error_set(err, EINVAL, "a URL has at most %d bytes", URL_MAX_BYTES);
	SCOPED(parsed_release) CURLU *parsed = curl_url();
	CURLUcode code = curl_url_set(parsed, CURLUPART_URL, text, 0);
	if (code != CURLUE_OK)
		return error_set(err, EINVAL, "not a valid URL: %s", curl_url_strerror(code));

	SCOPED(mem_release) char *host = copy_part(parsed, CURLUPART_HOST);
	SCOPED(mem_release) char *user = copy_part(parsed, CURLUPART_USER);
	SCOPED(mem_release) char *password = copy_part(parsed, CURLUPART_PASSWORD);
	url->loopback = host && is_loopback(host);
	url->has_credentials = user || password;
	url->query = copy_part(parsed, CURLUPART_QUERY);
	curl_url_set(parsed, CURLUPART_QUERY, NULL, 0);
	curl_url_set(parsed, CURLUPART_FRAGMENT, NULL, 0);
	url->base = copy_without_final_slashes(parsed);
	curl_url_set(parsed, CURLUPART_USER, NULL, 0);
	curl_url_set(parsed, CURLUPART_PASSWORD, NULL, 0);
	url->name = copy_without_final_slashes(parsed);
	if (url->base && url->name)
		return true;
	url_deinit(url);
	return error_set(err, EINVAL, "not a valid URL");
}

void url_deinit(struct url *url)
{
	free(url->base);
	free(url->query);
	free(url->name);
	*url = (struct url){ 0 };
}

static void append_escaped(struct buf *out, const char *text)
{
	char *escaped = curl_easy_escape(NULL, text, 0);
	if (!escaped)
		abort(); // Out of memory.
	buf_puts(out, escaped);
	curl_free(escaped);
}

void url_append(const struct url *url, const char *path, const char *const *query, struct buf *out)
{
	buf_printf(out, "%s%s", url->base, path);
	const char *separator = "?";
	if (url->query) {
		buf_printf(out, "?%s", url->query);
		separator = "&";
	}
	for (; query && query[0]; query += 2) {
		if (!query[1])
			continue;
		buf_puts(out, separator);
		append_escaped(out, query[0]);
		buf_puts(out, "=");
		append_escaped(out, query[1]);
		separator = "&";
	}
}
