#include "perfdata/layout.h"

#include <errno.h>
#include <inttypes.h>

#define PIPE_HEADER_BYTES 16
#define FEATURE_WORDS 4

struct section {
	uint64_t offset, size;
};

struct file_header {
	char magic[8];
	uint64_t size, attr_size;
	struct section attrs, data, event_types;
	uint64_t features[FEATURE_WORDS];
};

static bool slice(struct cursor file, struct section section, struct cursor *out)
{
	cursor_take(&file, section.offset, 1);
	*out = cursor_over(cursor_take(&file, section.size, 1), section.size);
	return !file.overrun;
}

static bool read_events(struct cursor file, const struct file_header *head,
			struct perf_header *header, struct error *err)
{
	struct cursor table;
	if (head->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct section) ||
	    head->attrs.size < head->attr_size)
		return error_set(err, EBADMSG, "offset 16: the header describes no events");
	if (!slice(file, head->attrs, &table))
		return error_set(err, EBADMSG,
				 "offset %" PRIu64
				 ": the list of events runs past the end of the file, at %zu",
				 head->attrs.offset, file.size);
	while (cursor_left(&table) >= head->attr_size) {
		size_t at = head->attrs.offset + table.pos,
		       size = head->attr_size - sizeof(struct section);
		struct cursor attr = cursor_over(cursor_take(&table, size, 1), size), ids;
		struct section where;
		cursor_copy(&table, &where, sizeof(where));
		if (!slice(file, where, &ids))
			return error_set(err, EBADMSG,
					 "offset %zu: an event's ids lie past the end of the file",
					 at);
		if (!perf_header_add_event(header, attr, ids, err))
			return error_wrap(err, "offset %zu", at);
	}
	return true;
}

// One section for each bit that is set, known to us or not, listed right after the records.
static void read_features(struct cursor file, const struct file_header *head,
			  struct perf_header *header, struct perf_layout *layout)
{
	struct cursor list = file;
	list.pos = layout->data_end;
	for (unsigned feature = 0; feature < FEATURE_WORDS * 64; feature++) {
		if (!(head->features[feature / 64] >> feature % 64 & 1))
			continue;
		struct section where;
		struct cursor section;
		cursor_copy(&list, &where, sizeof(where));
		bool present = !list.overrun && slice(file, where, &section);
		if ((present && perf_header_add_feature(header, feature, section)) ||
		    layout->flaw.code)
			continue;
		if (present)
			error_format(&layout->flaw, EBADMSG,
				     "offset %" PRIu64
				     ": feature section %u is damaged; all samples were read",
				     where.offset, feature);
		else
			error_format(&layout->flaw, EBADMSG,
				     "offset %zu: the file is cut short in its feature sections; "
				     "all samples were read",
				     file.size);
	}
}

static void take_unfinished(size_t size, struct perf_layout *layout)
{
	layout->data_end = size;
	error_format(
		&layout->flaw, EBADMSG,
		"offset %zu: perf did not finish this file; it was killed, or is still running",
		size);
}

static bool check_magic(const struct file_header *head, size_t size, struct error *err)
{
	if (!size)
		return error_set(err, EBADMSG, "the file is empty");
	if (memcmp(head->magic, "2ELIFREP", 8) == 0)
		return error_set(err, ENOTSUP,
				 "it was recorded on a big-endian machine, which is not supported");
	if (memcmp(head->magic, "PERFFILE", 8) == 0)
		return error_set(
			err, ENOTSUP,
			"it is in the format of perf 3.1 and before, which is not supported");
	if (memcmp(head->magic, "PERFILE2", 8) != 0)
		return error_set(err, EBADMSG, "offset 0: not a perf.data file");
	return true;
}

bool perf_layout_read(const uint8_t *data, size_t size, struct perf_header *header,
		      struct perf_layout *layout, struct error *err)
{
	struct cursor file = cursor_over(data, size);
	struct file_header head = { 0 };
	if (size)
		memcpy(&head, data, MIN(size, sizeof(head)));
	*layout = (struct perf_layout){ 0 };
	if (!head.magic[0] && !head.size && header->data_offset && header->data_offset <= size) {
		layout->data_start = header->data_offset;
		take_unfinished(size, layout);
		return true;
	}
	if (!check_magic(&head, size, err))
		return false;
	perf_header_deinit(header);
	if (head.size == PIPE_HEADER_BYTES && size >= PIPE_HEADER_BYTES) {
		*layout = (struct perf_layout){ PIPE_HEADER_BYTES, size, .pipe = true };
		return true;
	}
	if (size < sizeof(head))
		return error_set(err, EBADMSG, "offset %zu: the file is cut short in its header",
				 size);
	if (!read_events(file, &head, header, err))
		return false;
	if (head.data.offset > size || head.data.offset < sizeof(head))
		return error_set(err, EBADMSG,
				 "offset 40: the records are said to start at %" PRIu64
				 ", in a file of %zu bytes",
				 head.data.offset, size);
	layout->data_start = header->data_offset = head.data.offset;
	if (head.data.size > size - head.data.offset) {
		layout->data_end = size;
		error_format(&layout->flaw, EBADMSG,
			     "offset %zu: the file is cut short; %" PRIu64
			     " bytes of records are missing",
			     size, head.data.size - (size - head.data.offset));
		return true;
	}
	layout->data_end = head.data.offset + head.data.size;
	read_features(file, &head, header, layout);
	// A size of 0 is what perf writes first. In a finished file with no records, features
	// follow.
	if (!head.data.size && (layout->flaw.code || !header->kernel_release[0]))
		take_unfinished(size, layout);
	return true;
}
