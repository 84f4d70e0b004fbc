#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

void file_reserve_standard_fds(void)
{
	// Each is opened the wrong way round, so that using it still fails.
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

bool file_read_fd(int fd, size_t limit, struct buf *out, struct error *err)
{
	for (size_t start = out->size;;) {
		uint8_t *room = buf_reserve(out, 4 * KIB);
		ssize_t got = read(fd, room, out->capacity - out->size);
		if (got == 0)
			return true;
		if (got < 0 && errno != EINTR)
			return error_set(err, errno, "%m");
		out->size += (size_t)MAX(got, 0);
		if (out->size - start > limit)
			return error_set(err, EFBIG, "larger than the limit of %s",
					 units_size((int64_t)limit).text);
	}
}

bool file_read(int dir, const char *path, size_t limit, struct buf *out, struct error *err)
{
	SCOPED(fd_release) int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return error_set(err, errno, "open %s: %m", path);
	return file_read_fd(fd, limit, out, err) || error_wrap(err, "read %s", path);
}

bool file_read_text(const char *path, size_t limit, struct buf *out, struct error *err)
{
	SCOPED(buf_deinit) struct buf raw = { 0 };
	if (!file_read(AT_FDCWD, path, limit, &raw, err))
		return false;
	text_append_decoded(out, raw.data, raw.size);
	return true;
}

bool file_write_fd(int fd, const void *data, size_t size, struct error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t wrote = write(fd, (const char *)data + done, size - done);
		if (wrote < 0 && errno != EINTR)
			return error_set(err, errno, "%m");
		done += (size_t)MAX(wrote, 0);
	}
	return true;
}

bool file_publish(int dir, const char *name, const void *data, size_t size, mode_t mode,
		  bool durable, struct error *err)
{
	SCOPED(mem_release) char *draft = mem_printf(".%s.tmp", name);
	unlinkat(dir, draft, 0);
	SCOPED(fd_release)
	int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return error_set(err, errno, "create %s: %m", name);
	bool ok = file_write_fd(fd, data, size, err);
	if (ok && ((durable && fsync(fd) < 0) || renameat(dir, draft, dir, name) < 0 ||
		   (durable && fsync(dir) < 0)))
		ok = error_set(err, errno, "%m");
	if (!ok)
		unlinkat(dir, draft, 0);
	return ok || error_wrap(err, "write %s", name);
}

bool file_make_dirs(const char *path, mode_t mode, struct error *err)
{
	SCOPED(mem_release) char *part = mem_string(path);
	for (char *slash = part;
	     *slash && (slash = strchr(slash + 1, '/')) && slash[strspn(slash, "/")];) {
		*slash = 0;
		if (mkdir(part, 0755) < 0) {
			int code = errno;
			if (code != EEXIST && access(part, F_OK) < 0)
				return error_set(err, code, "create folder %s: %s", part,
						 strerror(code));
		}
		*slash = '/';
	}
	if (mkdir(path, mode) < 0 && errno != EEXIST)
		return error_set(err, errno, "create folder %s: %m", path);
	struct stat status;
	if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
		return error_set(err, ENOTDIR, "%s must be a folder, not a file", path);
	return true;
}

DIR *listing_open(int dir, const char *path)
{
	SCOPED(fd_release) int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	if (listing)
		fd_take(&fd);
	return listing;
}

// Whether closing the folder could take anything away from another user.
static bool serves_others(int dir)
{
	DIR *listing = listing_open(dir, ".");
	if (!listing)
		return true;
	bool found = false;
	for (const struct dirent *entry; !found && (entry = readdir(listing));) {
		struct stat status;
		found = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
			fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
			(status.st_uid != geteuid() || (status.st_mode & 077));
	}
	closedir(listing);
	return found;
}

// Closing a folder such as /var/lib would break the machine, so that only loses others' writing.
static bool tighten(int dir, const char *path, mode_t mode, struct error *err)
{
	mode_t wanted = serves_others(dir) ? mode & ~(mode_t)022 : 0700;
	if (wanted == mode)
		return true;
	if (fchmod(dir, wanted) < 0)
		return error_set(err, errno, "make %s private: %m", path);
	if (wanted != 0700)
		log_warning("changed the mode of %s from %o to %o, so that other users cannot "
			    "plant files there",
			    path, mode, wanted);
	return true;
}

int file_open_private_dir(const char *path, struct error *err)
{
	if (!file_make_dirs(path, 0700, err))
		return -1;
	// A final slash would make the kernel follow a link after all.
	SCOPED(mem_release) char *bare = mem_string(path);
	for (size_t length = strlen(bare); length > 1 && bare[length - 1] == '/';)
		bare[--length] = 0;
	SCOPED(fd_release) int fd = open(bare, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (fd < 0 && (errno == ELOOP || errno == ENOTDIR))
		error_format(err, errno, "%s must be a folder, not a file or a symbolic link",
			     path);
	else if (fd < 0 || fstat(fd, &status) < 0)
		error_format(err, errno, "open folder %s: %m", path);
	else if (status.st_uid != geteuid())
		error_format(err, EPERM,
			     "%s belongs to user %u, who could read or plant files there; name "
			     "another folder, or give this one to user %u with chown",
			     path, status.st_uid, geteuid());
	else if ((status.st_mode & S_ISVTX) && (status.st_mode & S_IWOTH))
		error_format(err, EPERM, "%s is shared by all users; name a folder inside it",
			     path);
	else if (!(status.st_mode & 077) || tighten(fd, path, status.st_mode & 07777, err))
		return fd_take(&fd);
	return -1;
}
