// The text that the HTTP client parses: a URL and a Retry-After value. It connects to nothing.
#include "net/client.h"
#include "net/url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	buf_append(&text, data, size);
	int64_t delay = client_parse_retry_after(buf_text(&text), 784111777 * SECOND);
	if (delay < 0 || delay > DAY)
		abort();
	SCOPED(url_deinit) struct url url = { 0 };
	if (url_init(&url, buf_text(&text), &(struct error){ 0 }) && strpbrk(url.base, "\r\n"))
		abort();
	return 0;
}
