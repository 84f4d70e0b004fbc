#include "agent/export/output.h"

#include <errno.h>
#include <fnmatch.h>

#include "agent/export/folder.h"
#include "agent/export/gprofiler.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/snapshot.h"

// 20260102T030405.678Z-ID.snap. Nothing else in the folder is counted or deleted.
#define OWN_NAME "[0-9]???????T??????.???Z-????????????????????????????????.snap"
// Another agent may share the folder, so a younger draft may be in use.
#define STALE_DRAFT (10 * MINUTE)

struct output_dir {
	char *path;
	int fd;
	uint64_t cap;
	uint64_t used; // As of the last listing, plus what was written since.
	uint64_t unreported;
	struct tally tally;
	struct gprofiler_files *flamegraphs; // Or NULL.
};

struct own_file {
	char name[sizeof(OWN_NAME)];
	uint64_t space;
};

struct listing {
	int fd;
	VEC(struct own_file) files;
	uint64_t used;
};

static void list_entry(void *context, const char *name, const struct stat *status)
{
	struct listing *listing = context;
	if (!S_ISREG(status->st_mode) || status->st_uid != geteuid())
		return;
	if (fnmatch(OWN_NAME, name, 0) == 0) {
		struct own_file file = { .space = folder_space(status->st_size) };
		text_copy(file.name, sizeof(file.name), name);
		vec_push(&listing->files, file);
		listing->used += file.space;
	} else if (fnmatch("." OWN_NAME ".tmp", name, 0) == 0 &&
		   clock_from_timespec(status->st_mtim) < clock_wall() - STALE_DRAFT) {
		unlinkat(listing->fd, name, 0);
	}
}

static int compare_files(const void *a, const void *b)
{
	return strcmp(((const struct own_file *)a)->name, ((const struct own_file *)b)->name);
}

// Lists the folder afresh, since its reader may have taken files away. It frees a tenth of the cap
// beyond `space`, so that a full folder is not listed for every snapshot.
static void make_room(struct output_dir *output, uint64_t space)
{
	struct listing listing = { .fd = output->fd };
	struct error err;
	if (!folder_each(output->fd, list_entry, &listing, &err))
		log_every(HOUR, LOG_LEVEL_WARNING, "%s: %s", output->path, err.text);
	if (output->cap && space && listing.used + space > output->cap) {
		log_once(LOG_LEVEL_WARNING,
			 "%s has reached --output-size (%s): deleting its oldest snapshots",
			 output->path, units_size((int64_t)output->cap).text);
		vec_sort(&listing.files, compare_files);
		vec_each(file, &listing.files) {
			if (listing.used + space <= output->cap - output->cap / 10)
				break;
			if (unlinkat(output->fd, file->name, 0) == 0 || errno == ENOENT)
				listing.used -= file->space;
		}
	}
	output->used = listing.used;
	vec_free(&listing.files);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// Another user's link may lead only to a folder of theirs, or they could steer what root writes.
static bool check_link(const struct output_dir *output, struct error *err)
{
	SCOPED(mem_release) char *bare = mem_string(output->path);
	for (size_t length = strlen(bare); length > 1 && bare[length - 1] == '/';)
		bare[--length] = 0;
	struct stat named, opened;
	if (lstat(bare, &named) < 0 || fstat(output->fd, &opened) < 0)
		return error_set(err, errno, "open folder %s: %m", bare);
	if (named.st_uid == 0 || named.st_uid == geteuid() || named.st_uid == opened.st_uid)
		return true;
	return error_set(
		err, EPERM,
		"%s is user %u's link to a folder that is not theirs; name the folder itself", bare,
		named.st_uid);
}

static bool open_folder(struct output_dir *output, struct error *err)
{
	if (!file_make_dirs(output->path, 0700, err))
		return false;
	output->fd = open(output->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (output->fd < 0 || faccessat(output->fd, ".", W_OK, AT_EACCESS) < 0)
		return error_set(err, errno, "write in folder %s: %m", output->path);
	return check_link(output, err);
}

struct output_dir *output_dir_create(const char *path, uint64_t cap, struct error *err)
{
	struct output_dir *output = mem_zeroed(1, sizeof(*output));
	*output = (struct output_dir){
		.path = mem_string(path), .fd = -1, .cap = cap, .tally = { "output", "output" }
	};
	if (!open_folder(output, err)) {
		output_dir_destroy(output);
		return NULL;
	}
	if (cap)
		make_room(output, 0);
	return output;
}

void output_dir_keep_flamegraphs(struct output_dir *output, size_t count)
{
	output->flamegraphs = gprofiler_files_create(output->fd, count);
}

void output_dir_destroy(struct output_dir *output)
{
	if (!output)
		return;
	fd_release(&output->fd);
	gprofiler_files_destroy(output->flamegraphs);
	free(output->path);
	free(output);
}

void output_append_name(struct buf *name, const struct profile *profile)
{
	struct units_text time = units_time(profile->start);
	for (const char *at = time.text; *at; at++)
		if (*at != '-' && *at != ':')
			buf_append(name, at, 1);
	buf_puts(name, "-");
	text_append_hex(name, profile->id, sizeof(profile->id));
	buf_puts(name, ".snap");
}

// Whoever deleted or moved the folder may have put a link in its place, which is not followed.
static bool replace_missing_folder(struct output_dir *output, struct error *err)
{
	struct stat opened, named;
	if (fstat(output->fd, &opened) < 0 ||
	    (stat(output->path, &named) == 0 && is_same_file(&opened, &named)))
		return true;
	int fd = file_open_private_dir(output->path, err);
	if (fd < 0)
		return opened.st_nlink > 0; // One that was only moved is better than none.
	fd_release(&output->fd);
	output->fd = fd;
	return true;
}

static bool write_snapshot(struct output_dir *output, const struct encoding *encoding,
			   struct error *err)
{
	const struct buf *bytes = &encoding->bytes;
	uint64_t space = folder_space(bytes->size);
	if (!replace_missing_folder(output, err))
		return false;
	if (output->cap && output->used + space > output->cap)
		make_room(output, space);
	SCOPED(buf_deinit) struct buf name = { 0 };
	output_append_name(&name, encoding->profile);
	if (!file_publish(output->fd, buf_text(&name), bytes->data, bytes->size, 0600, true, err))
		return error_wrap(err, "%s", output->path);
	output->used += space;
	return true;
}

void output_dir_store(struct output_dir *output, struct encoding *encoding)
{
	struct error err;
	if (!encoding_make(encoding, snapshot_encode, output->unreported, &err)) {
		output_dir_count_lost(output, DROP_ENCODING, 1, err.text);
	} else if (!write_snapshot(output, encoding, &err)) {
		output_dir_count_lost(output, DROP_DISK, 1, err.text);
		output->tally.failures++;
		output->tally.failing = true;
	} else {
		if (output->tally.failing)
			log_info("%s can be written again", output->path);
		output->tally.failing = false;
		output->unreported -= encoding->reports;
		tally_delivery(&output->tally, encoding->bytes.size);
	}
	if (output->flamegraphs && encoding->profile->kind == PROFILE_REGULAR &&
	    !gprofiler_files_add(output->flamegraphs, output->fd, encoding->profile, &err)) {
		output->tally.failures++;
		log_every(MINUTE, LOG_LEVEL_WARNING, "%s: %s", output->path, err.text);
	}
}

void output_dir_count_lost(struct output_dir *output, enum drop_reason reason, uint64_t count,
			   const char *detail)
{
	tally_drop(&output->tally, reason, count, detail);
	output->tally.lost = true;
	output->unreported += count;
}

struct tally output_dir_tally(const struct output_dir *output)
{
	return output->tally;
}
