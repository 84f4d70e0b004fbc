// A Cookie header: only one that holds the cookie that was made is valid.
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "tools/collector/cookie.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error err;
	SCOPED(fd_release) int fd = memfd_create("tokens", MFD_CLOEXEC);
	SCOPED(mem_release) char *path = mem_printf("/proc/self/fd/%d", fd);
	struct token *tokens =
		file_write_fd(fd, "old\nnew\n", 8, &err) ? token_create_list(path, &err) : NULL;
	SCOPED(mem_release) char *made = cookie_create("session", "new", 2 * DAY);
	SCOPED(buf_deinit) struct buf header = { 0 };
	buf_append(&header, data, size);
	if (!tokens || (cookie_is_valid(buf_text(&header), "session", tokens, DAY) &&
			!strstr(buf_text(&header), made)))
		abort();
	token_destroy(tokens);
	return 0;
}
