// The folder's life, and the taking in of files.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "fold/state.h"

#define HOLD_BACK (50 * MILLISECOND)
#define RESCAN_EVERY HOUR // To forget the odd process whose exit fell between the cracks.
#define MAX_PARTS 4096

struct part {
	const uint8_t *data;
	size_t size;
};

struct folder *folder_create(const struct fold_options *options, struct error *err)
{
	struct modules_options wanted = {
		options->live, options->no_inline, options->confined,	     options->symbol_budget,
		options->pins, options->symfs,	   options->debuginfod_cache
	};
	struct modules *modules = modules_create(&wanted, err);
	if (!modules)
		return NULL;
	struct folder *f = mem_zeroed(1, sizeof(*f));
	f->options = *options;
	f->modules = modules;
	f->kernel =
		(struct kernel){ options->live, options->kallsyms, modules_perf_cache(modules) };
	f->profile = profile_create();
	f->stamp = 1;
	f->runtimes.host = (struct runtime_host){ .live = options->live,
						  .no_inline = options->no_inline,
						  .keeps_notes = options->keeps_notes,
						  .symfs = options->symfs,
						  .table = &f->table,
						  .pins = options->pins,
						  .profile = f->profile,
						  .find_symbol = stacks_find_symbol };
	runtimes_init(&f->runtimes, options->scouts);
	return f;
}

void folder_destroy(struct folder *f)
{
	if (!f)
		return;
	calls_destroy(f->calls);
	runtimes_deinit(&f->runtimes);
	waits_deinit(&f->waits);
	profile_destroy(f->profile);
	vec_free(&f->event_rows);
	vec_free(&f->latest_samples);
	surroundings_deinit(&f->surroundings);
	table_deinit(&f->table);
	modules_destroy(f->modules);
	kernel_reset(&f->kernel);
	cgroups_deinit(&f->cgroups);
	kept_labels_deinit(&f->labels);
	intake_reset(f);
	order_deinit(&f->order);
	perf_header_deinit(&f->header);
	vec_free(&f->events);
	intern_index_deinit(&f->event_index);
	vec_free(&f->tags);
	free(f);
}

bool folder_add_context(struct folder *f, const uint8_t *data, size_t size, struct error *err)
{
	return surroundings_add(f, data, size, err);
}

struct buf folder_take_notes(struct folder *f)
{
	struct buf notes = f->runtimes.host.notes;
	f->runtimes.host.notes = (struct buf){ 0 };
	return notes;
}

bool folder_recognize(const uint8_t *data, size_t size)
{
	// A small number follows, which tells it from text that starts with the same word.
	if (size >= 12 && !memchr(data + 8, 0, 4))
		return false;
	return size >= 8 && (memcmp(data, "PERFILE2", 8) == 0 || memcmp(data, "2ELIFREP", 8) == 0 ||
			     memcmp(data, "PERFFILE", 8) == 0);
}

// `result` keeps the first thing that was wrong.
static void read_part(struct folder *f, struct perf_reader *reader, int64_t horizon,
		      struct error *result)
{
	intake_read(f, reader, horizon);
	if (!result->code)
		*result = reader->flaw;
	profile_add_loss(f->profile, "unknown_records", reader->unknown_records);
	if (reader->unknown_records && !f->survey.samples && !result->code)
		error_format(result, ENOTSUP,
			     "it has no samples that can be read, and %" PRIu64
			     " records of unknown kinds; a newer perfsnap may know them",
			     reader->unknown_records);
	if (reader->trailing_text)
		profile_add_notice(f->profile, "perf's own messages were saved after the records");
	perf_reader_deinit(reader);
}

static void report_damaged_records(struct folder *f, const struct part *parts, size_t count,
				   struct error *result)
{
	profile_add_loss(f->profile, "damaged_records", f->damaged_records);
	if (!f->damaged_records || result->code)
		return;
	error_format(result, EBADMSG, "%" PRIu64 " damaged records were passed over",
		     f->damaged_records);
	for (size_t i = 0; i < count; i++) {
		size_t offset = (uintptr_t)f->first_damaged - (uintptr_t)parts[i].data;
		if (offset < parts[i].size)
			error_prefix(result, "offset %zu", offset);
	}
}

// Forks and execs that were held back are still to come.
static void reset_survey(struct folder *f)
{
	struct map waiting = { 0 };
	map_each(slot, &f->survey.new_images)
		if ((int64_t)slot->value > f->latest)
			map_put(&waiting, slot->key, slot->value);
	intake_reset(f);
	f->survey.new_images = waiting;
}

// The first part has the header, and any others only records.
static bool add_parts(struct folder *f, const struct part *parts, size_t count, int64_t written,
		      int64_t horizon, struct error *err)
{
	struct perf_reader reader;
	if (!perf_reader_init(&reader, parts[0].data, parts[0].size, &f->header, err)) {
		f->wants_processes = true;
		return false;
	}
	reset_survey(f);
	f->survey.written = written;
	f->survey.in_parts = count > 1;
	f->damaged_records = 0;
	struct error result = { 0 };
	for (size_t i = 0; i < count; i++) {
		if (i)
			perf_reader_init_bare(&reader, parts[i].data, parts[i].size, &f->header);
		read_part(f, &reader, horizon, &result);
		f->stats.bytes += parts[i].size;
	}
	f->stats.files++;
	intake_note_events(f);
	round_begin(f);
	f->holding_back = horizon == FOLD_HOLD_BACK;
	if (f->holding_back) // A replay goes just as far as the agent did, to fit its notes.
		horizon = f->surroundings.horizon ? f->surroundings.horizon
						  : f->survey.last - HOLD_BACK;
	f->surroundings.horizon = 0;
	intake_drain(f, horizon);
	order_detach(&f->order);

	// At its exit perf repeats, as lost samples, what the LOST records have said.
	if (!f->doubt_until)
		profile_add_loss(f->profile, "lost_samples", f->survey.lost_samples);

	report_damaged_records(f, parts, count, &result);
	if (f->header.is_directory && count == 1 && !result.code)
		error_format(&result, EINVAL,
			     "its samples are in the files beside it; name the whole folder");
	*err = result;
	return !result.code;
}

bool folder_add_bytes(struct folder *f, const uint8_t *data, size_t size, int64_t written,
		      int64_t horizon, struct error *err)
{
	return add_parts(f, &(struct part){ data, size }, 1, written, horizon, err);
}

static bool map_part(int fd, struct part *part, int64_t *written, struct error *err)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_set(err, errno, "%m");
	*written = MAX(*written, clock_from_timespec(status.st_mtim));
	size_t size = (size_t)status.st_size;
	void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
	if (data == MAP_FAILED)
		return error_set(err, errno, "map the file: %m");
	*part = (struct part){ data, size };
	return true;
}

static void unmap_part(struct part *part)
{
	if (!part->size)
		return;
	// The kernel then spares itself the work of counting each page as one that is in use. Given
	// earlier, this advice has a file read from disk in small pages, which are dear to map.
	madvise((void *)part->data, part->size, MADV_SEQUENTIAL);
	munmap((void *)part->data, part->size);
}

bool folder_add_fd(struct folder *f, int fd, int64_t horizon, struct error *err)
{
	SCOPED(unmap_part) struct part part = { 0 };
	int64_t written = 0;
	return map_part(fd, &part, &written, err) && add_parts(f, &part, 1, written, horizon, err);
}

bool folder_add_directory(struct folder *f, int dir, struct error *err)
{
	VEC(struct part) parts = { 0 };
	int64_t written = 0;
	bool ok = true;
	for (char name[32] = "data"; ok && parts.count <= MAX_PARTS;) {
		SCOPED(fd_release) int fd = openat(dir, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		if (fd < 0 && errno == ENOENT && parts.count)
			break;
		struct part part = { 0 };
		ok = fd >= 0 ? map_part(fd, &part, &written, err) : error_set(err, errno, "%m");
		if (!ok)
			error_prefix(err, "%s", name);
		vec_push(&parts, part);
		snprintf(name, sizeof(name), "data.%zu", parts.count - 1);
	}
	ok = ok && add_parts(f, parts.items, parts.count, written, INT64_MAX, err);
	vec_each(part, &parts)
		unmap_part(part);
	vec_free(&parts);
	return ok;
}

bool folder_wants_processes(const struct folder *f)
{
	return f->wants_processes || f->latest - f->surroundings.last_scan > RESCAN_EVERY;
}

struct fold_stats folder_stats(const struct folder *f)
{
	struct fold_stats stats = f->stats;
	struct modules_stats modules = modules_stats(f->modules);
	stats.processes = f->table.processes.count;
	stats.modules = modules.open;
	stats.cache_bytes = modules.bytes + kernel_bytes(&f->kernel) + runtimes_bytes(&f->runtimes);
	stats.files_set_aside = modules.set_aside;
	stats.parser_restarts = modules.parser.restarts;
	stats.parser_pid = modules.parser.pid;
	return stats;
}
