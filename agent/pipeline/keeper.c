#include "agent/pipeline/keeper.h"

#include <dirent.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "fold/context.h"

struct keeper {
	int dir;
	int64_t cap, used;
	unsigned long long last; // Files are numbered, because the clock may step back.
	struct buf context; // For the next file.
	bool stopped;
};

static void count_earlier_files(struct keeper *keeper, const char *path)
{
	DIR *listing = opendir(path);
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		struct stat status;
		if ((!text_ends_with(entry->d_name, CONTEXT_SUFFIX) &&
		     !text_ends_with(entry->d_name, CONTEXT_RECORDING_SUFFIX)) ||
		    fstatat(keeper->dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		keeper->used += status.st_size;
		keeper->last = MAX(keeper->last, strtoull(entry->d_name, NULL, 10));
	}
	closedir(listing);
}

struct keeper *keeper_create(const char *path, int64_t cap, struct error *err)
{
	int dir = file_open_private_dir(path, err);
	if (dir < 0)
		return NULL;
	struct keeper *keeper = mem_zeroed(1, sizeof(*keeper));
	*keeper = (struct keeper){ dir, cap };
	count_earlier_files(keeper, path);
	return keeper;
}

void keeper_destroy(struct keeper *keeper)
{
	if (!keeper)
		return;
	close(keeper->dir);
	buf_deinit(&keeper->context);
	free(keeper);
}

bool keeper_is_keeping(const struct keeper *keeper)
{
	return keeper && !keeper->stopped;
}

void keeper_add_context(struct keeper *keeper, const struct buf *context)
{
	if (keeper_is_keeping(keeper))
		buf_append(&keeper->context, context->data, context->size);
}

static bool save(const struct keeper *keeper, const char *suffix, const void *data, size_t size,
		 struct error *err)
{
	SCOPED(mem_release) char *name = mem_printf("%010llu%s", keeper->last, suffix);
	return file_publish(keeper->dir, name, data, size, 0600, false, err);
}

static bool make_room(struct keeper *keeper, int64_t bytes, struct error *err)
{
	keeper->used += bytes;
	return keeper->used <= keeper->cap ||
	       error_set(err, EFBIG, "the folder has reached --keep-size, %s",
			 units_size(keeper->cap).text);
}

static void stop(struct keeper *keeper, const struct error *err)
{
	keeper->stopped = true;
	log_warning("keeping no more recordings: %s", err->text);
}

static bool append(struct keeper *keeper, const struct buf *context, struct error *err)
{
	SCOPED(mem_release) char *name = mem_printf("%010llu" CONTEXT_SUFFIX, keeper->last);
	SCOPED(fd_release)
	int fd = openat(keeper->dir, name, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, errno, "open %s: %m", name);
	return make_room(keeper, (int64_t)context->size, err) &&
	       file_write_fd(fd, context->data, context->size, err);
}

void keeper_add_late_context(struct keeper *keeper, const struct buf *context)
{
	struct error err;
	if (keeper_is_keeping(keeper) && !append(keeper, context, &err))
		stop(keeper, &err);
}

static bool save_pair(struct keeper *keeper, int fd, int64_t bytes, struct error *err)
{
	if (!make_room(keeper, bytes + (int64_t)keeper->context.size, err))
		return false;
	void *data = mmap(NULL, (size_t)bytes, PROT_READ, MAP_SHARED, fd, 0);
	if (data == MAP_FAILED)
		return error_set(err, errno, "map a recording: %m");
	keeper->last++;
	bool ok = save(keeper, CONTEXT_SUFFIX, keeper->context.data, keeper->context.size, err) &&
		  save(keeper, CONTEXT_RECORDING_SUFFIX, data, (size_t)bytes, err);
	munmap(data, (size_t)bytes);
	return ok;
}

void keeper_add_file(struct keeper *keeper, int fd, int64_t bytes)
{
	if (!keeper_is_keeping(keeper))
		return;
	struct error err;
	if (!save_pair(keeper, fd, bytes, &err))
		stop(keeper, &err);
	buf_deinit(&keeper->context);
}
