#include "agent/export/spool_dir.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "agent/export/envelope.h"
#include "agent/export/folder.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

#define COUNTER_PREFIX "unreported-"
#define MAX_NUMBER UINT64_C(9999999999999999) // In a name. Sums of them do not overflow.

struct file_name {
	char text[64];
};

static struct file_name name_of(const struct spool_file *file)
{
	struct file_name name;
	snprintf(name.text, sizeof(name.text), "%016" PRIu64 "-%" PRIu64 ".%s", file->sequence,
		 file->reports, file->damaged ? "damaged" : "spool");
	return name;
}

static struct file_name counter_name(uint64_t count)
{
	struct file_name name;
	snprintf(name.text, sizeof(name.text), COUNTER_PREFIX "%" PRIu64, count);
	return name;
}

// A name counts only if it is spelled exactly as it would be written.
static bool parse_file_name(const char *name, struct spool_file *file)
{
	char *rest;
	file->sequence = strtoull(name, &rest, 10);
	if (*rest != '-')
		return false;
	file->reports = strtoull(rest + 1, NULL, 10);
	file->damaged = text_ends_with(name, ".damaged");
	return file->sequence <= MAX_NUMBER && file->reports <= MAX_NUMBER &&
	       strcmp(name, name_of(file).text) == 0;
}

static bool parse_counter_name(const char *name, uint64_t *count)
{
	if (!text_starts_with(name, COUNTER_PREFIX))
		return false;
	*count = strtoull(name + strlen(COUNTER_PREFIX), NULL, 10);
	return *count <= MAX_NUMBER && strcmp(name, counter_name(*count).text) == 0;
}

static int open_private(int parent, const char *name, struct error *err)
{
	if (mkdirat(parent, name, 0700) == 0) {
		fsync(parent);
	} else if (errno != EEXIST) {
		error_format(err, errno, "create folder: %m");
		return -1;
	}
	SCOPED(fd_release)
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0 || ((status.st_mode & 077) && fchmod(fd, 0700) < 0))
		error_format(err, errno, "open folder: %m");
	else if (status.st_uid != geteuid())
		error_format(err, EPERM, "the folder belongs to user %u", status.st_uid);
	else
		return fd_take(&fd);
	return -1;
}

// Also makes the folder anew if somebody has deleted it.
static bool ensure_open(struct spool_dir *dir, struct error *err)
{
	struct stat status;
	if (dir->fd >= 0 && (fstat(dir->fd, &status) < 0 || status.st_nlink > 0))
		return true;
	fd_release(&dir->fd);
	dir->has_counter = false;
	dir->unreported = 0;
	SCOPED(fd_release) int all = open_private(dir->state_dir, "spool", err);
	if (all >= 0)
		dir->fd = open_private(all, dir->name, err);
	return dir->fd >= 0;
}

struct scan {
	struct spool_dir *dir;
	spool_file_list *files;
};

static void keep_larger_counter(struct spool_dir *dir, uint64_t count)
{
	if (dir->has_counter)
		unlinkat(dir->fd, counter_name(MIN(count, dir->unreported)).text, 0);
	dir->unreported = MAX(count, dir->unreported);
	dir->has_counter = true;
}

static void scan_entry(void *context, const char *name, const struct stat *status)
{
	struct scan *scan = context;
	struct spool_file file = { .space = folder_space(status->st_size) };
	uint64_t count;
	if (parse_file_name(name, &file))
		vec_push(scan->files, file);
	else if (parse_counter_name(name, &count))
		keep_larger_counter(scan->dir, count);
	else if (name[0] == '.' && text_ends_with(name, ".spool.tmp"))
		unlinkat(scan->dir->fd, name, 0);
}

static int compare_files(const void *a, const void *b)
{
	return COMPARE(((const struct spool_file *)a)->sequence,
		       ((const struct spool_file *)b)->sequence);
}

bool spool_dir_init(struct spool_dir *dir, int state_dir, const char *name, spool_file_list *files,
		    struct error *err)
{
	*dir = (struct spool_dir){ .state_dir = state_dir, .name = name, .fd = -1 };
	bool ok;
	if (ensure_open(dir, err))
		ok = folder_each(dir->fd, scan_entry, &(struct scan){ dir, files }, err);
	else
		ok = err->code == ENOSPC || err->code == EDQUOT;
	vec_sort(files, compare_files);
	return ok || error_wrap(err, "spool/%s in the state folder", name);
}

void spool_dir_deinit(struct spool_dir *dir)
{
	fd_release(&dir->fd);
}

bool spool_dir_write(struct spool_dir *dir, const struct spool_file *file, const struct buf *bytes,
		     struct error *err)
{
	if (!ensure_open(dir, err))
		return false;
	if (file_publish(dir->fd, name_of(file).text, bytes->data, bytes->size, 0600, true, err))
		return true;
	unlinkat(dir->fd, name_of(file).text, 0); // It is there if only the last sync failed.
	return false;
}

static bool read_checked(int dir, const char *name, struct buf *bytes, struct error *err)
{
	// Without O_NONBLOCK, a FIFO of this name would hang the open.
	SCOPED(fd_release)
	int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(err, errno, "%m");
	if (!S_ISREG(status.st_mode))
		return error_set(err, EBADMSG, "not a plain file");
	return file_read_fd(fd, ENVELOPE_HEADER_BYTES + ENVELOPE_MAX_BODY, bytes, err) &&
	       envelope_check(bytes->data, bytes->size, err);
}

bool spool_dir_read(struct spool_dir *dir, const struct spool_file *file, struct buf *bytes,
		    struct error *err)
{
	return read_checked(dir->fd, name_of(file).text, bytes, err) ||
	       error_wrap(err, "spool/%s/%s", dir->name, name_of(file).text);
}

// No sync: a file that a power cut brings back is sent again, and the receiver knows its id.
void spool_dir_remove(struct spool_dir *dir, const struct spool_file *file)
{
	if (unlinkat(dir->fd, name_of(file).text, 0) < 0 && errno != ENOENT)
		log_every(HOUR, LOG_LEVEL_WARNING, "delete spool/%s/%s: %m", dir->name,
			  name_of(file).text);
}

bool spool_dir_set_aside(struct spool_dir *dir, struct spool_file *file)
{
	struct spool_file aside = *file;
	aside.damaged = true;
	if (renameat(dir->fd, name_of(file).text, dir->fd, name_of(&aside).text) < 0)
		return false;
	*file = aside;
	return true;
}

void spool_dir_set_unreported(struct spool_dir *dir, uint64_t count)
{
	count = MIN(count, MAX_NUMBER);
	if (count == dir->unreported || !ensure_open(dir, &(struct error){ 0 }))
		return;
	struct file_name name = counter_name(count);
	if (dir->has_counter &&
	    renameat(dir->fd, counter_name(dir->unreported).text, dir->fd, name.text) < 0) {
		if (errno != ENOENT)
			return;
		dir->has_counter = false;
	}
	if (!dir->has_counter && mknodat(dir->fd, name.text, S_IFREG | 0600, 0) < 0)
		return;
	dir->has_counter = true;
	dir->unreported = count;
}
