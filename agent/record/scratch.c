#include "agent/record/scratch.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define FOLDER_PREFIX "perfsnap-recording-"
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define MAX_HEADER_BYTES MIB

struct file_header {
	char magic[8];
	uint64_t size, attr_size;
	struct {
		uint64_t offset, size;
	} attrs, data, event_types;
	uint64_t features[4];
};

static void remove_files(int dir)
{
	SCOPED(listing_release) DIR *listing = listing_open(dir, ".");
	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (text_starts_with(entry->d_name, SCRATCH_LIVE_NAME))
			unlinkat(dir, entry->d_name, 0);
}

static void remove_abandoned(const char *parent)
{
	SCOPED(listing_release) DIR *listing = listing_open(AT_FDCWD, parent);
	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (!text_starts_with(entry->d_name, FOLDER_PREFIX))
			continue;
		SCOPED(fd_release) int dir = openat(dirfd(listing), entry->d_name, OPEN_FOLDER);
		struct stat status;
		if (dir < 0 || fstat(dir, &status) < 0 || status.st_uid != geteuid() ||
		    flock(dir, LOCK_EX | LOCK_NB) < 0)
			continue;
		remove_files(dir);
		unlinkat(dirfd(listing), entry->d_name, AT_REMOVEDIR);
	}
}

struct scratch *scratch_create(const char *parent, struct error *err)
{
	if (!file_make_dirs(parent, 0700, err))
		return NULL;
	remove_abandoned(parent);
	// Another agent may take the folder for abandoned in the moment before it is locked.
	for (int attempt = 0; attempt < 5; attempt++) {
		SCOPED(mem_release) char *path = mem_printf("%s/" FOLDER_PREFIX "XXXXXX", parent);
		if (!mkdtemp(path)) {
			error_format(err, errno, "create a recording folder in %s: %m", parent);
			return NULL;
		}
		SCOPED(fd_release) int dir = open(path, OPEN_FOLDER);
		struct stat status;
		if (dir < 0 || flock(dir, LOCK_EX | LOCK_NB) < 0 || fstat(dir, &status) < 0 ||
		    !status.st_nlink || status.st_uid != geteuid() || (status.st_mode & 077)) {
			rmdir(path);
			continue;
		}
		struct scratch *scratch = mem_zeroed(1, sizeof(*scratch));
		*scratch = (struct scratch){ mem_string(path), fd_take(&dir) };
		return scratch;
	}
	error_format(err, EPERM, "cannot keep a private recording folder in %s", parent);
	return NULL;
}

void scratch_destroy(struct scratch *scratch)
{
	if (!scratch)
		return;
	remove_files(scratch->dir);
	rmdir(scratch->path);
	close(scratch->dir);
	buf_deinit(&scratch->header);
	free(scratch->path);
	free(scratch);
}

int64_t scratch_live_bytes(const struct scratch *scratch)
{
	struct stat status;
	return fstatat(scratch->dir, SCRATCH_LIVE_NAME, &status, 0) == 0 ? status.st_size : 0;
}

static int take(const struct scratch *scratch, const char *name)
{
	int fd = openat(scratch->dir, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	unlinkat(scratch->dir, name, 0);
	return fd;
}

int scratch_take_finished(struct scratch *scratch)
{
	char oldest[NAME_MAX + 1] = "";
	SCOPED(listing_release) DIR *listing = listing_open(scratch->dir, ".");
	// There is more than one only if somebody else signals perf. Their names hold wall-clock
	// times, and nothing better orders them.
	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (text_starts_with(entry->d_name, SCRATCH_LIVE_NAME ".") &&
		    isdigit((unsigned char)entry->d_name[sizeof(SCRATCH_LIVE_NAME)]) &&
		    (!*oldest || strcmp(entry->d_name, oldest) < 0))
			text_copy(oldest, sizeof(oldest), entry->d_name);
	return *oldest ? take(scratch, oldest) : -1;
}

static bool read_header(int fd, struct file_header *header)
{
	return pread(fd, header, sizeof(*header), 0) == sizeof(*header) &&
	       memcmp(header->magic, "PERFILE2", sizeof(header->magic)) == 0;
}

void scratch_save_header(struct scratch *scratch)
{
	SCOPED(fd_release) int fd = openat(scratch->dir, SCRATCH_LIVE_NAME, O_RDONLY | O_CLOEXEC);
	struct file_header header;
	if (fd < 0 || !read_header(fd, &header) || header.data.offset < sizeof(header) ||
	    header.data.offset > MAX_HEADER_BYTES)
		return;
	// perf may not have written up to the records yet; the rest is then a hole.
	size_t size = header.data.offset;
	uint8_t *room = memset(buf_reserve(&scratch->header, size), 0, size);
	if (pread(fd, room, size, 0) > 0)
		scratch->header.size = size;
}

int scratch_take_unfinished(struct scratch *scratch, int64_t *age)
{
	SCOPED(fd_release) int fd = take(scratch, SCRATCH_LIVE_NAME);
	struct buf *saved = &scratch->header;
	struct stat status;
	if (fd < 0 || !saved->size || fstat(fd, &status) < 0 ||
	    status.st_size <= (off_t)saved->size)
		return -1;
	*age = clock_read(CLOCK_REALTIME_COARSE) - clock_from_timespec(status.st_mtim);
	struct file_header header;
	if (read_header(fd, &header) && header.data.size)
		return fd_take(&fd); // Finished, but not yet renamed.
	memcpy(&header, saved->data, sizeof(header));
	header.data.size = (uint64_t)status.st_size - saved->size;
	memset(header.features, 0, sizeof(header.features));
	memcpy(saved->data, &header, sizeof(header));
	return pwrite(fd, saved->data, saved->size, 0) == (ssize_t)saved->size ? fd_take(&fd) : -1;
}
