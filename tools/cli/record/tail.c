#include "tools/cli/record/tail.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "perfdata/reader.h"
#include "perfdata/record.h"
#include "profile/input.h"

#define PIECE_BYTES (8 * MIB)
#define SAMPLES_PER_MERGE 100000
#define STREAM_HEADER_BYTES 16
#define FIRST_OWN_RECORD 64 // Types from here on are perf's own, and not the kernel's.
#define TRACING_DATA_RECORD 66

bool tail_init(struct tail *tail, const struct tail_spec *spec, struct error *err)
{
	struct fold_options options = { .live = true,
					.no_inline = spec->view.no_inline,
					.pins = spec->pins,
					.scouts = spec->scouts };
	*tail = (struct tail){ folder_create(&options, err), merge_create(&spec->view),
			       spec->stream, spec->period, spec->wall_offset };
	if (tail->folder)
		tail_add_context(tail, (struct context_request){ .begin = spec->begin,
								 .rate_since = 1,
								 .rate_period = spec->period });
	return tail->folder;
}

void tail_deinit(struct tail *tail)
{
	folder_destroy(tail->folder);
	merge_destroy(tail->merge);
	buf_deinit(&tail->piece);
}

static void note_damage(struct tail *tail, const struct error *err)
{
	if (!tail->damage.code)
		tail->damage = *err;
}

void tail_add_context(struct tail *tail, struct context_request request)
{
	request.wall_offset = tail->wall_offset;
	request.base_period = tail->period;
	SCOPED(buf_deinit) struct buf context = { 0 };
	context_capture(&request, &context);
	struct error err;
	if (!folder_add_context(tail->folder, context.data, context.size, &err))
		note_damage(tail, &err);
}

// With a tracepoint, one record is followed by a payload that its size leaves out.
static size_t extent_of(const uint8_t *record)
{
	struct perf_event_header head = perf_record_head(record);
	struct cursor body = cursor_over(record + sizeof(head), head.size - sizeof(head));
	return head.size + (head.type == TRACING_DATA_RECORD ? (size_t)cursor_u32(&body) : 0);
}

// Where the last whole record ends. perf empties one CPU's ring after another, so only at the end
// of such a round has all up to some time been seen.
static size_t find_end(const uint8_t *data, size_t at, size_t size, bool of_round)
{
	size_t end = 0;
	while (at <= size && size - at >= sizeof(struct perf_event_header)) {
		struct perf_event_header head = perf_record_head(data + at);
		if (head.size < sizeof(head) || head.size > size - at ||
		    extent_of(data + at) > size - at)
			break;
		at += extent_of(data + at);
		end = !of_round || head.type == RECORD_FINISHED_ROUND ? at : end;
	}
	return end;
}

// Takes in the whole records that have been read to the end of the piece. Those before the kernel's
// first describe the stream, and so stay to begin every piece.
static void take_records(struct tail *tail, size_t size, bool skip_samples)
{
	struct buf *piece = &tail->piece;
	const uint8_t *data = piece->data + piece->size;
	size_t at = 0;
	if (!tail->offset)
		tail->description_bytes = piece->size = at = STREAM_HEADER_BYTES;
	for (size_t extent; at < size; at += extent) {
		struct perf_event_header head = perf_record_head(data + at);
		extent = extent_of(data + at);
		if (head.type == TRACING_DATA_RECORD)
			continue;
		if (skip_samples && head.type == PERF_RECORD_SAMPLE) {
			tail->skipped++;
			continue;
		}
		if (piece->data + piece->size != data + at)
			memmove(piece->data + piece->size, data + at, head.size);
		piece->size += head.size;
		tail->described |= head.type < FIRST_OWN_RECORD;
		if (!tail->described)
			tail->description_bytes = piece->size;
	}
	tail->offset += (off_t)size;
	fallocate(tail->stream, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, tail->offset);
}

// Returns whether more is waiting.
static bool read_piece(struct tail *tail, bool complete)
{
	struct stat status;
	tail->piece.size = tail->description_bytes;
	if (fstat(tail->stream, &status) < 0 || status.st_size <= tail->offset)
		return false;
	size_t backlog = (size_t)(status.st_size - tail->offset);
	for (size_t wanted = PIECE_BYTES; wanted <= TAIL_MAX_BACKLOG; wanted *= 2) {
		size_t size = MIN(wanted, backlog);
		uint8_t *data = buf_reserve(&tail->piece, size);
		if (pread(tail->stream, data, size, tail->offset) != (ssize_t)size)
			break;
		size_t end = find_end(data, tail->offset ? 0 : STREAM_HEADER_BYTES, size,
				      !complete || size < backlog);
		if (end)
			take_records(tail, end, backlog > TAIL_MAX_BACKLOG);
		if (end || size == backlog)
			return size < backlog;
	}
	note_damage(tail, &(struct error){ EBADMSG, "perf's stream is damaged" });
	return false;
}

static uint64_t count_folded(const struct tail *tail)
{
	struct fold_stats stats = folder_stats(tail->folder);
	return stats.samples + stats.waits;
}

static void merge_folded(struct tail *tail)
{
	SCOPED(profile_release) struct profile *part = folder_finish(tail->folder);
	tail->merged = count_folded(tail);
	struct error err;
	if (merge_bytes(tail->merge) > INPUT_MAX_MEMORY)
		tail->dropped += part->samples.count;
	else if (!merge_add(tail->merge, part, &err))
		note_damage(tail, &err);
}

static bool step(struct tail *tail, bool complete)
{
	bool more = read_piece(tail, complete), last = complete && !more;
	struct error err;
	if (tail->piece.size > (last ? 0 : tail->description_bytes) &&
	    !folder_add_bytes(tail->folder, tail->piece.data, tail->piece.size, clock_wall(),
			      last ? INT64_MAX : FOLD_HOLD_BACK, &err))
		note_damage(tail, &err);
	if (last || count_folded(tail) - tail->merged >= SAMPLES_PER_MERGE)
		merge_folded(tail);
	return more;
}

bool tail_step(struct tail *tail)
{
	return step(tail, false);
}

struct profile *tail_finish(struct tail *tail)
{
	while (step(tail, true))
		continue;
	struct profile *profile = merge_finish(tail->merge);
	tail->merge = NULL;
	profile_add_loss(profile, "lost_samples", tail->skipped);
	profile_add_loss(profile, "dropped_samples", tail->dropped);
	return profile;
}
