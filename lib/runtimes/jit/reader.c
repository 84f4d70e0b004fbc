#include "base/hash.h"
#include "runtimes/jit/formats.h"

#define MAX_FILE_BYTES (UINT64_C(1) << PIECE_OFFSET_BITS)

struct reader reader_of(struct reading *reading, enum jit_format format)
{
	return (struct reader){ reading, format, .file.fd = -1, .allowance = reading->burst,
				.allowance_time = clock_monotonic() };
}

void reader_deinit(struct reader *reader)
{
	code_index_deinit(&reader->index);
	buf_deinit(&reader->file.tail);
}

size_t reader_bytes(const struct reader *reader)
{
	return code_index_bytes(&reader->index) + reader->file.tail.capacity;
}

const uint8_t *reader_bytes_at(struct reader *reader, uint64_t offset, size_t size)
{
	return pages_read(&reader->reading->pages, &reader->file, offset, size);
}

uint32_t reader_check(const void *head, size_t size)
{
	return hash_bytes(head, size) & ((1U << PIECE_CHECK_BITS) - 1);
}

bool reader_verify(struct reader *reader, const struct piece *piece, uint32_t check)
{
	reader->belied |= piece->check != check;
	return piece->check == check;
}

void reader_thin(struct reader *reader, size_t bytes)
{
	size_t dropped = code_index_thin(&reader->index, bytes);
	reader->reading->dropped += dropped;
	if (dropped)
		reader->progress.problem = JIT_TOO_LARGE;
}

void reader_enter(struct reader *reader, uint64_t start, uint64_t size, uint64_t offset,
		  uint32_t check)
{
	struct reading *reading = reader->reading;
	if (size > UINT32_MAX || start + size < start)
		reading->damaged++;
	else if (size)
		code_index_add(&reader->index, (struct piece){ start, (uint32_t)size,
							       .offset = offset, .check = check });
	reading->grown += 2 * sizeof(struct piece);
	if (code_index_bytes(&reader->index) > reading->index_bytes)
		reader_thin(reader, reading->index_bytes / 2);
}

static void set_mark(struct reader *reader, struct reader_mark *mark, uint64_t end)
{
	size_t size = MIN(end, READER_MARK_BYTES);
	const uint8_t *bytes = reader_bytes_at(reader, end - size, size);
	if (!bytes)
		return;
	*mark = (struct reader_mark){ end - size, size };
	memcpy(mark->bytes, bytes, size);
}

// At the start of the file, and at the end of what it holds itself.
static void set_marks(struct reader *reader)
{
	set_mark(reader, &reader->marks[0], MIN(reader->file.size, READER_MARK_BYTES));
	set_mark(reader, &reader->marks[1], reader->file.size);
}

static bool has_marks(struct reader *reader)
{
	struct paged_file afresh = reader->file; // Pages that are kept would prove nothing.
	afresh.serial = ++reader->reading->serials;
	for (size_t i = 0; i < ARRAY_SIZE(reader->marks); i++) {
		const struct reader_mark *mark = &reader->marks[i];
		const uint8_t *bytes =
			pages_read(&reader->reading->pages, &afresh, mark->offset, mark->size);
		if (mark->size && (!bytes || memcmp(bytes, mark->bytes, mark->size) != 0))
			return false;
	}
	return true;
}

static void start_over(struct reader *reader, const struct file_look *look)
{
	code_index_deinit(&reader->index);
	reader->file.serial = ++reader->reading->serials;
	reader->progress = (struct progress){ 0 };
	if (look->size >= MAX_FILE_BYTES)
		reader->progress.problem = JIT_TOO_LARGE;
	else if (look->stale) // Only what the process adds to it will be its own.
		reader->progress = (struct progress){ look->size, .problem = JIT_STALE };
	reader->belied = false;
	memset(reader->marks, 0, sizeof(reader->marks));
}

static void earn(struct reader *reader)
{
	int64_t seconds = (clock_monotonic() - reader->allowance_time) / SECOND;
	reader->allowance_time += seconds * SECOND;
	reader->allowance = MIN(reader->allowance + seconds * reader->reading->per_second,
				reader->reading->burst);
}

// The end of a map is right without the rest, which a jitdump's records do not allow.
static void skip_backlog(struct reader *reader)
{
	uint64_t end = paged_file_end(&reader->file), most = (uint64_t)MAX(reader->allowance, 0);
	if (reader->format != JIT_MAP || end <= reader->progress.position + most)
		return;
	code_index_deinit(&reader->index);
	reader->progress =
		(struct progress){ end - most / 2, .problem = JIT_TOO_LARGE, .skipping = true };
}

void reader_look(struct reader *reader, struct file_look *look)
{
	struct paged_file *file = &reader->file;
	uint64_t size = look->fd >= 0 && look->size < MAX_FILE_BYTES ? look->size : 0;
	bool grew = size > file->size;
	bool same = file->serial && !reader->belied && look->device == file->device &&
		    look->inode == reader->inode &&
		    (grew || (size == file->size && look->mtime == reader->mtime));
	// A tail that could not be read this time, as after a kill, is still true.
	if (!same || grew || look->tail.size) {
		buf_deinit(&file->tail);
		file->tail = look->tail;
		look->tail = (struct buf){ 0 };
	}
	*file = (struct paged_file){ look->fd, file->serial, look->device, size, file->tail };
	reader->inode = look->inode;
	reader->mtime = look->mtime;
	same = same && (!grew || has_marks(reader));
	if (!same)
		start_over(reader, look);
	if (!same || grew)
		set_marks(reader);
	reader->spent = 0;
	earn(reader);
	skip_backlog(reader);
	reader->progress.caught_up &= reader->progress.position >= paged_file_end(file);
}

static bool has_reached(const struct reader *reader, const struct moment *moment)
{
	const struct progress *progress = &reader->progress;
	return progress->caught_up || (progress->timed && progress->next_time > moment->time);
}

static bool catch_up(struct reader *reader, const struct moment *moment)
{
	struct reading *reading = reader->reading;
	for (bool more = true; more && reader->allowance >= 0 &&
			       reading->spent < reading->time_limit &&
			       reader->spent < reading->time_limit / 2;) {
		int64_t began = clock_monotonic();
		more = reader->format == JIT_MAP ? perf_map_advance(reader)
						 : jitdump_advance(reader, moment);
		int64_t took = clock_monotonic() - began;
		reader->spent += took;
		reading->spent += took;
	}
	return has_reached(reader, moment);
}

struct piece *reader_find(struct reader *reader, const struct moment *moment, uint64_t address)
{
	reader->behind = !has_reached(reader, moment) && !catch_up(reader, moment);
	return reader->behind ? NULL : code_index_find(&reader->index, address);
}

enum jit_problem reader_problem(const struct reader *reader)
{
	if (reader->file.failed)
		return JIT_UNREADABLE;
	return reader->behind ? JIT_TOO_LARGE : reader->progress.problem;
}

bool reader_describe(struct reader *reader, const struct piece *piece, uint32_t distance,
		     struct jit_name *name, struct code_copy *copy)
{
	*copy = (struct code_copy){ 0 };
	return reader->format == JIT_MAP ? perf_map_describe(reader, piece, name)
					 : jitdump_describe(reader, piece, distance, name, copy);
}
