// Writes, beside each snapshot, what the agent would send to Pyroscope for it, as one request.
#include <errno.h>

#include "agent/export/receiver.h"
#include "base/file.h"
#include "base/log.h"
#include "profile/snapshot.h"

static bool convert(const char *path, struct error *err)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	if (!file_read(AT_FDCWD, path, SNAPSHOT_MAX_BYTES, &file, err))
		return false;
	SCOPED(profile_release)
	struct profile *snapshot = snapshot_decode(file.data, file.size, SNAPSHOT_MAX_MEMORY, err);
	const struct backend backend = { .request_size = 4 * MIB };
	SCOPED(body_list_deinit) body_list bodies = { 0 };
	if (!snapshot || !pyroscope_receiver.split(snapshot, &backend, &bodies, err))
		return false;
	SCOPED(mem_release) char *name = mem_printf("%s.push", path);
	SCOPED(fd_release) int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0)
		return error_set(err, errno, "create %s: %m", name);
	vec_each(body, &bodies) // Requests, one after another, are a request too.
		if (!file_write_fd(fd, body->data, body->size, err))
			return false;
	return true;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		struct error err;
		if (!convert(argv[i], &err)) {
			log_error("%s: %s", argv[i], err.text);
			return EXIT_FAILURE;
		}
	}
	return EXIT_SUCCESS;
}
