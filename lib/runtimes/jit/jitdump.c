// A jitdump is a header and then timed records, as
// tools/perf/Documentation/jitdump-specification.txt in Linux has it. They are entered as the
// samples reach their times, so an address that is used again has each name in its turn.
#include "base/cursor.h"
#include "base/text.h"
#include "runtimes/jit/formats.h"

#define MAGIC 0x4a695444
#define FLAG_OWN_CLOCK 1
#define RECORDS_AT_ONCE 64
#define MAX_RECORDS_BEFORE_LOAD 4 // From the one with its lines.
#define MAX_DEBUG_BYTES (256 * KIB)
#define CLOCK_TOLERANCE SECOND
// V8 and LLVM add this to the addresses of lines, for the ELF header that `perf inject` puts first.
#define LINE_BIAS 0x40

enum record_kind { RECORD_LOAD, RECORD_MOVE, RECORD_DEBUG };

struct file_head {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct record {
	uint32_t kind, size;
	uint64_t time;
	union {
		struct { // The name follows, and then the code.
			uint32_t pid, tid;
			uint64_t mapped_at, address, size, index;
		} load;
		struct {
			uint32_t pid, tid;
			uint64_t mapped_at, from, to, size, index;
		} move;
		struct { // Entries follow.
			uint64_t address, count;
		} debug;
	};
};

#define HEAD_BYTES offsetof(struct record, load)
#define BYTES_OF(part) (HEAD_BYTES + sizeof(((struct record *)0)->part))

static bool copy_out(struct reader *reader, uint64_t offset, void *out, size_t size)
{
	const uint8_t *bytes = reader_bytes_at(reader, offset, size);
	if (bytes)
		memcpy(out, bytes, size);
	return bytes;
}

// Its fixed part, which is zeros past its end. False unless the whole record is there.
static bool read_record(struct reader *reader, uint64_t offset, struct record *record)
{
	*record = (struct record){ 0 };
	return copy_out(reader, offset, record, HEAD_BYTES) &&
	       offset + record->size <= paged_file_end(&reader->file) &&
	       copy_out(reader, offset, record,
			MIN(MAX(record->size, HEAD_BYTES), sizeof(*record)));
}

static bool stop(struct reader *reader)
{
	reader->progress.caught_up = !reader->file.failed;
	return false;
}

// Nothing marks where the next record begins.
static bool give_up(struct reader *reader)
{
	reader->reading->damaged += reader->progress.problem != JIT_DAMAGED;
	reader->progress.problem = JIT_DAMAGED;
	code_index_deinit(&reader->index); // What follows might have replaced any of it.
	return stop(reader);
}

static bool read_file_head(struct reader *reader)
{
	struct file_head head;
	if (!copy_out(reader, 0, &head, sizeof(head)))
		return stop(reader);
	if (head.magic != MAGIC || !head.version || head.version > 2 || head.size < sizeof(head))
		return give_up(reader);
	reader->progress.position = head.size;
	reader->progress.judged = head.flags & FLAG_OWN_CLOCK;
	return true;
}

static void enter_move(struct reader *reader, const struct record *record)
{
	const struct piece *found = code_index_find(&reader->index, record->move.from);
	uint64_t to = record->move.to, size = record->move.size;
	if (found && found->start == record->move.from && !found->skew) {
		struct piece old = *found;
		code_index_remove(&reader->index, old.start, old.start + old.size);
		reader_enter(reader, to, size, old.offset, old.check);
	} else if (to + size > to) {
		code_index_remove(&reader->index, to, to + size);
	}
}

static void enter_record(struct reader *reader, const struct record *record)
{
	struct progress *progress = &reader->progress;
	static const size_t least[] = { BYTES_OF(load) + 1, BYTES_OF(move), BYTES_OF(debug) };
	if (record->kind > RECORD_DEBUG) {
		if (++progress->since_debug < MAX_RECORDS_BEFORE_LOAD)
			return;
	} else if (record->size < least[record->kind]) {
		reader->reading->damaged++;
	} else if (record->kind == RECORD_DEBUG) {
		progress->debug_offset = progress->position;
		progress->debug_address = record->debug.address;
		progress->since_debug = 0;
		return;
	} else if (record->kind == RECORD_MOVE) {
		enter_move(reader, record);
	} else {
		bool has_lines =
			progress->debug_offset && progress->debug_address == record->load.address;
		reader_enter(reader, record->load.address, record->load.size,
			     has_lines ? progress->debug_offset : progress->position,
			     reader_check(record, BYTES_OF(load)));
	}
	progress->debug_offset = 0;
}

// The header's time is no guide, as V8 takes it from another clock. But the first record must lie
// between the start of the process and the first sample of its generated code.
static void judge_clock(struct progress *progress, const struct moment *moment, uint64_t first)
{
	progress->judged = true;
	progress->timed = moment->known && first + CLOCK_TOLERANCE >= moment->born &&
			  first <= moment->time + CLOCK_TOLERANCE;
}

bool jitdump_advance(struct reader *reader, const struct moment *moment)
{
	struct progress *progress = &reader->progress;
	if (progress->problem == JIT_STALE || progress->problem == JIT_DAMAGED)
		return stop(reader);
	if (!progress->position)
		return read_file_head(reader);
	for (unsigned i = 0; i < RECORDS_AT_ONCE; i++) {
		struct record record;
		if (!read_record(reader, progress->position, &record))
			return stop(reader);
		if (record.size < HEAD_BYTES)
			return give_up(reader);
		if (!progress->judged)
			judge_clock(progress, moment, record.time);
		progress->next_time = record.time;
		if (progress->timed && record.time > moment->time)
			return false;
		enter_record(reader, &record);
		progress->position += record.size;
		reader->allowance -= MIN(record.size, PAGES_BYTES);
	}
	return true;
}

struct source_line {
	uint32_t number;
	const char *file;
};

// The last entry at or before `distance`. Some versions of V8 write stray memory for file names, so
// a table counts only if it ends with its record.
static struct source_line find_line(struct cursor c, const struct record *debug, uint64_t distance,
				    bool biased)
{
	struct source_line found = { 0 };
	const char *file = NULL;
	uint64_t best = 0;
	for (uint64_t i = 0; i < debug->debug.count; i++) {
		uint64_t at = cursor_u64(&c) - debug->debug.address;
		uint32_t number = cursor_u32(&c);
		cursor_u32(&c); // The column.
		const char *text = (const char *)c.data + c.pos;
		if (!cursor_take(&c, strnlen(text, cursor_left(&c)) + 1, 1))
			return (struct source_line){ 0 };
		file = strcmp(text, "\xff") == 0 ? file : text;
		biased |= !i && at == LINE_BIAS;
		at -= biased ? LINE_BIAS : 0;
		if (at <= distance && at >= best && file) {
			best = at;
			found = (struct source_line){ number, file };
		}
	}
	return cursor_left(&c) < sizeof(uint64_t) ? found : (struct source_line){ 0 };
}

static void add_line(struct reader *reader, uint64_t offset, uint32_t distance,
		     struct jit_name *name)
{
	struct record debug;
	if (!read_record(reader, offset, &debug) || debug.kind != RECORD_DEBUG ||
	    debug.size <= BYTES_OF(debug) || debug.size > MAX_DEBUG_BYTES)
		return;
	size_t size = debug.size - BYTES_OF(debug);
	const uint8_t *entries = reader_bytes_at(reader, offset + BYTES_OF(debug), size);
	if (!entries)
		return;
	struct source_line line =
		find_line(cursor_over(entries, size), &debug, distance, name->from_v8);
	if (!line.file)
		return;
	const char *path = jit_name_path(line.file);
	if (!name->file.size && !name->from_v8)
		text_append_clean(&name->file, path, strnlen(path, JIT_MAX_NAME));
	if (strcmp(buf_text(&name->file), path) == 0) // Otherwise it was inlined from elsewhere.
		name->line = line.number;
}

bool jitdump_describe(struct reader *reader, const struct piece *piece, uint32_t distance,
		      struct jit_name *name, struct code_copy *copy)
{
	struct record record;
	uint64_t offset = piece->offset;
	for (unsigned i = 0;; i++, offset += record.size) {
		if (!read_record(reader, offset, &record))
			return false;
		if (record.kind == RECORD_LOAD || i == MAX_RECORDS_BEFORE_LOAD)
			break;
	}
	if (!reader_verify(reader, piece, reader_check(&record, BYTES_OF(load))) ||
	    record.size <= BYTES_OF(load))
		return false;
	size_t rest = record.size - BYTES_OF(load), most = MIN(rest, JIT_MAX_NAME);
	const char *text = (const char *)reader_bytes_at(reader, offset + BYTES_OF(load), most);
	if (!text)
		return false;
	size_t length = strnlen(text, most);
	jit_name_parse(text, length, name);
	add_line(reader, piece->offset, distance, name);
	if (length < most && record.load.size < rest - length)
		*copy = (struct code_copy){ offset + BYTES_OF(load) + length + 1,
					    record.load.size };
	return true;
}
