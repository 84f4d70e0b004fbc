#include "perfdata/reader.h"

#include <errno.h>
#include <zstd.h>

#define HEAD_BYTES sizeof(struct perf_event_header)
#define PLAIN_STEP (256 * KIB)
#define RECORDS_TO_RESUME 8 // This many good records in a row are taken for the real thing.
#define MAX_TYPE 0xffff // Anything above is damage and not a newer perf.

enum perf_own_record {
	RECORD_ATTR = 64,
	RECORD_TRACING_DATA = 66,
	RECORD_BUILD_ID = 67,
	RECORD_AUXTRACE = 71,
	RECORD_EVENT_UPDATE = 78,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED2 = 83,
	RECORD_LAST_KNOWN = 86,
};

#define EVENT_UPDATE_NAME 2

bool perf_reader_init(struct perf_reader *reader, const uint8_t *data, size_t size,
		      struct perf_header *header, struct error *err)
{
	struct perf_layout layout;
	if (!perf_layout_read(data, size, header, &layout, err))
		return false;
	perf_reader_init_bare(reader, data, layout.data_end, header);
	reader->file.pos = layout.data_start;
	reader->pipe = layout.pipe;
	reader->layout_flaw = layout.flaw;
	return true;
}

void perf_reader_init_bare(struct perf_reader *reader, const uint8_t *data, size_t size,
			   struct perf_header *header)
{
	*reader = (struct perf_reader){ .header = header, .file = cursor_over(data, size) };
}

void perf_reader_deinit(struct perf_reader *reader)
{
	ZSTD_freeDCtx(reader->zstd);
	buf_deinit(&reader->plain);
}

void perf_reader_complain(struct perf_reader *reader, const char *problem)
{
	if (!reader->flaw.code)
		error_format(&reader->flaw, EBADMSG, "offset %zu: %s", reader->offset, problem);
}

static bool is_known(uint32_t type)
{
	return (type && type <= RECORD_CALLCHAIN_DEFERRED) ||
	       (type >= RECORD_ATTR && type <= RECORD_LAST_KNOWN);
}

static bool is_plausible(struct perf_event_header head)
{
	return head.type && head.type <= MAX_TYPE && head.size >= HEAD_BYTES;
}

static bool records_start_at(const struct cursor *file, size_t at)
{
	for (unsigned found = 0; found < RECORDS_TO_RESUME; found++) {
		if (file->size - at < HEAD_BYTES)
			return at == file->size && found > 1;
		struct perf_event_header head = perf_record_head(file->data + at);
		if (!is_known(head.type) || head.size < HEAD_BYTES || head.size > file->size - at)
			return false;
		at += head.size;
	}
	return true;
}

static void stop_decompressing(struct perf_reader *reader, const char *problem)
{
	perf_reader_complain(reader, problem);
	reader->zstd_failed = true;
}

static void pass_damage(struct perf_reader *reader, bool cut)
{
	struct cursor *file = &reader->file;
	static const char message[] = "[ perf record:";
	if (reader->pipe &&
	    memmem(file->data + file->pos, MIN(cursor_left(file), 32), message, strlen(message)) &&
	    cursor_left(file) < 4 * KIB) {
		reader->trailing_text = cursor_left(file);
		file->pos = file->size;
		return;
	}
	do
		file->pos++;
	while (file->pos < file->size && !records_start_at(file, file->pos));
	if (!cut || file->pos < file->size)
		perf_reader_complain(
			reader, "the records are damaged here; those that could be read were used");
	else if (!reader->layout_flaw.code)
		perf_reader_complain(reader, "the file is cut short in this record");
	reader->zstd_failed |= reader->zstd != NULL;
}

// NULL at the end.
static const uint8_t *next_in_file(struct perf_reader *reader, bool *after_damage)
{
	struct cursor *file = &reader->file;
	while (cursor_left(file)) {
		reader->offset = file->pos;
		bool cut = cursor_left(file) < HEAD_BYTES;
		if (!cut) {
			struct perf_event_header head = perf_record_head(file->data + file->pos);
			cut = is_plausible(head) && head.size > cursor_left(file);
			if (is_plausible(head) && !cut)
				return cursor_take(file, head.size, 1);
		}
		pass_damage(reader, cut);
		*after_damage = true;
	}
	return NULL;
}

// NULL when more compressed input is needed.
static const uint8_t *next_decompressed(struct perf_reader *reader)
{
	struct buf *plain = &reader->plain;
	while (reader->zstd && !reader->zstd_failed) {
		size_t left = plain->size - reader->plain_pos;
		if (left >= HEAD_BYTES) {
			const uint8_t *record = plain->data + reader->plain_pos;
			struct perf_event_header head = perf_record_head(record);
			if (!is_plausible(head) || head.type == RECORD_COMPRESSED ||
			    head.type == RECORD_COMPRESSED2) {
				stop_decompressing(reader, "the compressed records are damaged");
				break;
			}
			if (head.size <= left) {
				reader->plain_pos += head.size;
				return record;
			}
		}
		if (!cursor_left(&reader->packed) && !reader->zstd_has_more)
			break;
		if (left)
			memmove(plain->data, plain->data + reader->plain_pos, left);
		plain->size = left;
		reader->plain_pos = 0;
		ZSTD_inBuffer in = { reader->packed.data, reader->packed.size, reader->packed.pos };
		ZSTD_outBuffer out = { buf_reserve(plain, PLAIN_STEP), PLAIN_STEP, 0 };
		if (ZSTD_isError(ZSTD_decompressStream(reader->zstd, &out, &in)))
			stop_decompressing(reader,
					   "the compressed records cannot be decoded; with -z and "
					   "--switch-output, only perf's first file can");
		reader->packed.pos = in.pos;
		reader->zstd_has_more = out.pos == out.size;
		plain->size += out.pos;
	}
	return NULL;
}

static void take_compressed(struct perf_reader *reader, struct cursor *body, uint64_t size)
{
	const uint8_t *packed = cursor_take(body, size, 1);
	if (!reader->zstd)
		reader->zstd = ZSTD_createDCtx();
	if (packed && reader->zstd)
		reader->packed = cursor_over(packed, size);
	else
		stop_decompressing(reader, "a compressed record is damaged");
}

static struct cursor rest_of(const struct cursor *body)
{
	return cursor_over(body->data + body->pos, cursor_left(body));
}

static void take_attr(struct perf_reader *reader, struct cursor *body)
{
	struct cursor peek = *body;
	cursor_u32(&peek); // Its type.
	uint32_t stated = cursor_u32(&peek), size = stated ? stated : PERF_ATTR_SIZE_VER0;
	const uint8_t *attr = cursor_take(body, size, 1);
	struct error err;
	if (attr &&
	    !perf_header_add_event(reader->header, cursor_over(attr, size), rest_of(body), &err))
		perf_reader_complain(reader, err.text);
}

// Deals with one of the records that perf itself writes. False if it is damaged.
static bool take_own_record(struct perf_reader *reader, const uint8_t *record)
{
	struct perf_event_header head = perf_record_head(record);
	struct cursor whole = cursor_over(record, head.size),
		      body = cursor_over(record + HEAD_BYTES, head.size - HEAD_BYTES);
	uint64_t word;
	switch (head.type) {
	case RECORD_ATTR:
		take_attr(reader, &body);
		break;
	case RECORD_BUILD_ID:
		return perf_header_add_build_id(reader->header, &whole);
	case RECORD_FEATURE:
		word = cursor_u64(&body);
		return perf_header_add_feature(reader->header, word, rest_of(&body));
	case RECORD_EVENT_UPDATE:
		if (cursor_u64(&body) == EVENT_UPDATE_NAME) {
			word = cursor_u64(&body);
			perf_header_name_event(reader->header, word, rest_of(&body));
		}
		break;
	// These two are followed by a payload that their size leaves out.
	case RECORD_TRACING_DATA:
		return cursor_take(&reader->file, cursor_u32(&body), 1);
	case RECORD_AUXTRACE:
		return cursor_take(&reader->file, cursor_u64(&body), 1);
	case RECORD_COMPRESSED:
		take_compressed(reader, &body, body.size);
		break;
	case RECORD_COMPRESSED2:
		take_compressed(reader, &body, cursor_u64(&body));
		break;
	default:
		reader->unknown_records += !is_known(head.type);
	}
	return !body.overrun;
}

static void finish(struct perf_reader *reader)
{
	if (!reader->flaw.code)
		reader->flaw = reader->layout_flaw;
	if (reader->plain.size > reader->plain_pos)
		perf_reader_complain(reader, "the compressed records are cut short");
	if (!reader->header->events.count)
		perf_reader_complain(reader, "the recording ends before it describes any event");
}

bool perf_reader_next(struct perf_reader *reader, struct perf_record *record)
{
	record->after_damage = false;
	for (;;) {
		record->data = next_decompressed(reader);
		record->transient = record->data;
		if (!record->data)
			record->data = next_in_file(reader, &record->after_damage);
		if (!record->data) {
			finish(reader);
			return false;
		}
		uint32_t type = perf_record_head(record->data).type;
		if (type <= RECORD_CALLCHAIN_DEFERRED || type == RECORD_FINISHED_ROUND)
			return true;
		if (!take_own_record(reader, record->data))
			perf_reader_complain(reader,
					     "one of perf's own records is damaged or cut short");
	}
}
