#include "tools/cli/recording.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "fold/context.h"

#define UNFINISHED_HEADER_BYTES 104

void recordings_deinit(struct recordings *recordings)
{
	folder_destroy(recordings->folder);
}

bool recordings_want_fd(const struct recordings *recordings, int fd)
{
	static const uint8_t zeros[UNFINISHED_HEADER_BYTES];
	uint8_t head[UNFINISHED_HEADER_BYTES];
	struct stat status;
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || lseek(fd, 0, SEEK_CUR) != 0)
		return false;
	ssize_t size = pread(fd, head, sizeof(head), 0);
	// A killed perf leaves its last file without a header, and that of the one before will do.
	return size > 0 && (folder_recognize(head, (size_t)size) ||
			    (recordings->folder && size == sizeof(head) &&
			     memcmp(head, zeros, sizeof(head)) == 0));
}

bool recordings_want_folder(const char *path)
{
	SCOPED(fd_release) int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	SCOPED(fd_release) int fd = openat(dir, "data", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd >= 0 && faccessat(dir, "data.0", F_OK, 0) == 0 &&
	       recordings_want_fd(&(struct recordings){ 0 }, fd);
}

static bool prepare(struct recordings *recordings, struct profile **profile, struct error *err)
{
	*profile = NULL;
	if (recordings->folder)
		return true;
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) { // Each binary in use holds a descriptor.
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
	recordings->folder = folder_create(recordings->options, err);
	return recordings->folder;
}

static bool finish(struct recordings *recordings, bool whole, struct profile **profile)
{
	*profile = folder_finish(recordings->folder);
	if (!whole && !(*profile)->samples.count) {
		profile_destroy(*profile);
		*profile = NULL;
	}
	return whole;
}

static bool add_context(struct folder *folder, const char *path, struct error *err)
{
	if (!text_ends_with(path, CONTEXT_RECORDING_SUFFIX))
		return true;
	int stem = (int)(strlen(path) - strlen(CONTEXT_RECORDING_SUFFIX));
	SCOPED(mem_release) char *name = mem_printf("%.*s" CONTEXT_SUFFIX, stem, path);
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	if (!file_read(AT_FDCWD, name, RECORDING_MAX_CONTEXT_BYTES, &bytes, err))
		return err->code == ENOENT;
	return folder_add_context(folder, bytes.data, bytes.size, err) ||
	       error_wrap(err, "%s", name);
}

bool recordings_read_fd(struct recordings *recordings, const char *path, int fd, bool more,
			struct profile **profile, struct error *err)
{
	if (!prepare(recordings, profile, err))
		return false;
	struct error problem;
	bool has_context = add_context(recordings->folder, path, &problem);
	bool whole = folder_add_fd(recordings->folder, fd, more ? FOLD_HOLD_BACK : INT64_MAX, err);
	if (whole && !has_context)
		*err = problem;
	return finish(recordings, whole && has_context, profile);
}

bool recordings_read_bytes(struct recordings *recordings, const struct buf *bytes,
			   struct profile **profile, struct error *err)
{
	return prepare(recordings, profile, err) &&
	       finish(recordings,
		      folder_add_bytes(recordings->folder, bytes->data, bytes->size, clock_wall(),
				       INT64_MAX, err),
		      profile);
}

bool recordings_read_folder(struct recordings *recordings, const char *path,
			    struct profile **profile, struct error *err)
{
	if (!prepare(recordings, profile, err))
		return false;
	SCOPED(fd_release) int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return finish(recordings, folder_add_directory(recordings->folder, dir, err), profile);
}
