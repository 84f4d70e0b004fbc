#include "tools/cli/destination.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"

#define MAX_LINKS 40

static bool is_standard_output(const char *path)
{
	return !path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

bool destination_is_terminal(const char *path)
{
	return is_standard_output(path) && isatty(STDOUT_FILENO);
}

bool destination_check(const char *path, struct error *err)
{
	if (is_standard_output(path))
		return true;
	SCOPED(mem_release) char *copy = mem_string(path);
	struct stat status;
	bool exists = stat(path, &status) == 0;
	if (exists && S_ISDIR(status.st_mode))
		errno = EISDIR;
	else if ((exists || errno == ENOENT) && access(exists ? path : dirname(copy), W_OK) == 0)
		return true;
	return error_set(err, errno, "write %s: %m", path);
}

static bool write_stream(int fd, const struct buf *data, struct error *err)
{
	return file_write_fd(fd, data->data, data->size, err) || err->code == EPIPE;
}

static bool write_in_place(const char *path, int flags, const struct buf *data, struct error *err)
{
	SCOPED(fd_release) int fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC | flags);
	return fd >= 0 ? write_stream(fd, data, err) : error_set(err, errno, "%m");
}

// The file that a path's links lead to, which need not exist. NULL for an open descriptor, such as
// /dev/fd/3, whose owner would not see a file that took its name.
static char *follow_links(const char *path)
{
	char *target = mem_string(path), link[PATH_MAX];
	ssize_t length;
	for (int i = 0; i < MAX_LINKS && (length = readlink(target, link, sizeof(link) - 1)) > 0;
	     i++) {
		SCOPED(mem_release) char *previous = target;
		const char *folder = dirname(previous);
		struct statfs system;
		if (statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
			return NULL;
		link[length] = 0;
		target = *link == '/' ? mem_string(link) : mem_printf("%s/%s", folder, link);
	}
	return target;
}

static bool replace(const char *path, const struct stat *old, const struct buf *data,
		    struct error *err)
{
	SCOPED(mem_release) char *copy = mem_string(path);
	SCOPED(mem_release) char *draft = mem_printf("%s/.perfsnap-XXXXXX", dirname(copy));
	SCOPED(fd_release) int fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return error_set(err, errno, "%m");
	mode_t mask = umask(0);
	umask(mask);
	// Not every file system has owners and modes, and only root can give a file away.
	if (old && fchown(fd, old->st_uid, old->st_gid) < 0)
		old = old->st_uid == geteuid() ? old : NULL;
	fchmod(fd, old ? old->st_mode & 0777 : 0666 & ~mask);
	bool ok = file_write_fd(fd, data->data, data->size, err);
	if (ok && (close(fd_take(&fd)) < 0 || rename(draft, path) < 0))
		ok = error_set(err, errno, "%m");
	if (!ok)
		unlink(draft);
	return ok;
}

static bool write_path(const char *path, const struct buf *data, struct error *err)
{
	struct stat old;
	bool exists = stat(path, &old) == 0;
	if (!exists && errno != ENOENT)
		return error_set(err, errno, "%m");
	SCOPED(mem_release) char *target = follow_links(path);
	if (!target || (exists && !S_ISREG(old.st_mode)))
		return write_in_place(path, target ? 0 : O_APPEND, data, err);
	if (exists && access(target, W_OK) < 0)
		return error_set(err, errno, "%m");
	if (replace(target, exists ? &old : NULL, data, err))
		return true;
	// A file that is a mount point, or in a folder that is not ours, can only be overwritten.
	bool stuck = err->code == EBUSY || err->code == EACCES || err->code == EROFS;
	return exists && stuck && write_in_place(target, O_TRUNC, data, err);
}

bool destination_write(const char *path, const struct buf *data, struct error *err)
{
	if (is_standard_output(path))
		return write_stream(STDOUT_FILENO, data, err) ||
		       error_wrap(err, "write standard output");
	return write_path(path, data, err) || error_wrap(err, "write %s", path);
}
