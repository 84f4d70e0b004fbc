// pprof's protobuf. Each column becomes an event, except that a column of sample counts joins the
// one after it.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "base/units.h"
#include "pprof.pb-c.h"
#include "profile/flat.h"
#include "profile/message.h"
#include "profile/readers.h"

#define NO_COLUMN SIZE_MAX
#define KERNEL_ADDRESSES UINT64_C(0xffff000000000000)
// One byte of a sample can name a location of 4,096 inlined calls, so the frames of all stacks
// together are held to the file's size.
#define FREE_FRAMES (4 * MIB)
#define FRAMES_PER_BYTE 8

// Where an event's samples get their numbers.
struct source {
	size_t weights, counts; // Columns. Without one of counts, they follow from the weights.
	int64_t scale; // Of the weights.
	uint32_t event;
};

struct reader {
	const Pprof__Profile *in;
	struct profile *out;
	uint32_t *strings;
	size_t frames_left;
	struct map mappings, functions; // By id: the message, and 1 + the profile's function.
	struct map locations; // By id: 1 + its position in `runs`.
	struct strtab runs; // The frames of each location, outermost first.
	VEC(struct source) sources;
	VEC(uint32_t) frames;
	uint32_t program; // The name of a process that no label names.
	long double magnitude;
	const char *problem; // The first one found. Reading goes on safely, with zeros.
};

static bool require(struct reader *r, bool ok, const char *problem)
{
	r->problem = r->problem || ok ? r->problem : problem;
	return ok;
}

static uint32_t string_at(struct reader *r, int64_t index)
{
	bool ok =
		require(r, (uint64_t)index < r->in->n_strings, "a string's index is out of range");
	return ok ? r->strings[index] : 0;
}

static const char *text_at(struct reader *r, int64_t index)
{
	return profile_text(r->out, string_at(r, index));
}

static void put_id(struct reader *r, struct map *ids, uint64_t id, uint64_t value)
{
	require(r, id && !map_get(ids, id), "an id is 0, or is used twice");
	map_put(ids, id, value);
}

static uint32_t line_number(int64_t line)
{
	return line > 0 && line <= UINT32_MAX ? (uint32_t)line : 0;
}

static void read_functions(struct reader *r)
{
	for (size_t i = 0; i < r->in->n_functions; i++) {
		const Pprof__Function *in = r->in->functions[i];
		struct profile_function row = { string_at(r, in->name),
						string_at(r, in->system_name),
						string_at(r, in->file),
						line_number(in->start_line) };
		row.name = row.name ? row.name : row.system_name;
		row.system_name = row.system_name == row.name ? 0 : row.system_name;
		put_id(r, &r->functions, in->id, 1 + (uint64_t)profile_function(r->out, row));
	}
}

static void read_mappings(struct reader *r)
{
	for (size_t i = 0; i < r->in->n_mappings; i++)
		put_id(r, &r->mappings, r->in->mappings[i]->id, (uintptr_t)r->in->mappings[i]);
	const char *path = r->in->n_mappings ? text_at(r, r->in->mappings[0]->path) : "";
	if (flat_is_program_path(path))
		r->program = profile_string(r->out, basename(path));
}

// What a location's frames have in common.
static struct profile_frame place_of(struct reader *r, const Pprof__Location *in)
{
	struct profile_frame frame = { .address = in->address };
	const Pprof__Mapping *mapping = map_get_pointer(&r->mappings, in->mapping);
	if (in->address >= KERNEL_ADDRESSES && in->address != UINT64_MAX)
		frame.kind = FRAME_KERNEL;
	if (!mapping)
		return frame;
	frame.module =
		profile_module(r->out, (struct profile_module){ string_at(r, mapping->path),
								string_at(r, mapping->build_id) });
	const char *path = text_at(r, mapping->path);
	if (flat_is_kernel_path(path)) {
		frame.kind = FRAME_KERNEL;
	} else if (text_starts_with(path, "[vsyscall")) {
		frame.kind = FRAME_NATIVE;
	} else if (mapping->start && in->address >= mapping->start) {
		frame.address += mapping->file_offset - mapping->start;
		frame.flags = FRAME_FILE_OFFSET;
	}
	return frame;
}

static void read_location(struct reader *r, const Pprof__Location *in)
{
	struct profile_frame frame = place_of(r, in);
	r->frames.count = 0;
	for (size_t i = MIN(in->n_lines, PROFILE_MAX_DEPTH); i--; frame.flags |= FRAME_INLINED) {
		uint64_t function = map_get(&r->functions, in->lines[i]->function);
		// Some writers give an unnamed address a line with no function.
		require(r, function || !in->lines[i]->function, "a line's function is missing");
		frame.function = function ? (uint32_t)function - 1 : 0;
		frame.line = line_number(in->lines[i]->line);
		vec_push(&r->frames, profile_frame(r->out, frame));
	}
	if (!r->frames.count)
		vec_push(&r->frames, profile_frame(r->out, frame));
	uint32_t run = strtab_add(&r->runs, r->frames.items, r->frames.count * sizeof(uint32_t));
	put_id(r, &r->locations, in->id, 1 + (uint64_t)run);
}

static bool counts_samples(struct reader *r, size_t column)
{
	const char *type = text_at(r, r->in->columns[column]->type);
	return strcmp(text_at(r, r->in->columns[column]->unit), "count") == 0 &&
	       (strcmp(type, "samples") == 0 || text_ends_with(type, FLAT_COUNTS_SUFFIX));
}

// Some writers put a frequency, or just 1, where the period belongs.
static bool period_fits(struct reader *r, const struct source *source)
{
	long double weights = 0, expected = 0;
	for (size_t i = 0; source->counts != NO_COLUMN && i < r->in->n_samples; i++) {
		const int64_t *values = r->in->samples[i]->values;
		weights += (long double)values[source->weights];
		expected += (long double)values[source->counts] * (long double)r->in->period;
	}
	return weights <= 1000 * expected || expected <= 0;
}

// Returns how many columns it took.
static size_t read_column(struct reader *r, size_t column)
{
	const Pprof__Profile *in = r->in;
	const Pprof__ValueType *rate = in->period > 0 ? in->period_type : NULL;
	struct source source = { column, NO_COLUMN, 1 };
	if (counts_samples(r, column)) {
		source.counts = column;
		source.weights += column + 1 < in->n_columns && !counts_samples(r, column + 1);
	}
	const Pprof__ValueType *type = in->columns[source.weights];
	// Values that stand alone, such as bytes, have a period of 1, so that outputs show them.
	int64_t period = source.weights == column;
	if (rate && in->n_columns == 1 && source.counts == column && string_at(r, rate->type)) {
		type = rate;
		period = source.scale = in->period;
	} else if (rate && string_at(r, rate->type) == string_at(r, type->type) &&
		   string_at(r, rate->unit) == string_at(r, type->unit) &&
		   period_fits(r, &source) &&
		   (source.counts != NO_COLUMN || strcmp(text_at(r, type->type), "cpu") == 0)) {
		period = in->period;
	}
	if (rate && strcmp(text_at(r, type->type), WAIT_EVENT) == 0 &&
	    string_at(r, rate->unit) == string_at(r, type->unit))
		period = in->period; // Waits have the CPU's, whatever their lengths.
	source.event =
		profile_event(r->out, text_at(r, type->type), text_at(r, type->unit), period);
	vec_push(&r->sources, source);
	return source.weights - column + 1;
}

// The column that the file asks to show becomes the first event, which outputs show by default.
static void read_columns(struct reader *r)
{
	for (size_t column = 0; column < r->in->n_columns;)
		column += read_column(r, column);
	uint32_t wanted = string_at(r, r->in->default_column), first = 0;
	vec_each(source, &r->sources)
		if (wanted && r->out->events.items[source->event].name == wanted)
			first = source->event;
	if (!first)
		return;
	struct profile_event moved = r->out->events.items[first];
	memmove(r->out->events.items + 1, r->out->events.items, first * sizeof(moved));
	r->out->events.items[0] = moved;
	vec_each(source, &r->sources)
		source->event =
			source->event == first ? 0 : source->event + (source->event < first);
}

static bool take_id(const char *text, int32_t *id)
{
	int64_t value;
	if (!units_parse_integer(text, &value, &(struct error){ 0 }) || value != (int32_t)value)
		return false;
	*id = (int32_t)value;
	return true;
}

// Sets the sample's thread and labels.
static void read_labels(struct reader *r, const Pprof__Sample *in, struct profile_sample *sample)
{
	struct profile_process process = { .name = r->program };
	struct profile_thread thread = { 0 };
	struct profile_label labels[PROFILE_MAX_LABELS];
	size_t count = 0;
	for (size_t i = 0; i < in->n_labels; i++) {
		const Pprof__Label *label = in->labels[i];
		uint32_t value = string_at(r, label->text);
		if (!value && (label->number || label->number_unit)) {
			char number[24];
			snprintf(number, sizeof(number), "%" PRId64, label->number);
			value = profile_string(r->out, number);
		}
		const char *key = text_at(r, label->key), *text = profile_text(r->out, value);
		if (strcmp(key, "process") == 0)
			process.name = reader_process_name(r->out, value);
		else if (strcmp(key, "thread") == 0)
			thread.name = value;
		else if (!(strcmp(key, "pid") == 0 && take_id(text, &process.pid)) &&
			 !(strcmp(key, "tid") == 0 && take_id(text, &thread.tid)) &&
			 count < PROFILE_MAX_LABELS)
			labels[count++] = (struct profile_label){ string_at(r, label->key), value };
	}
	thread.process = profile_process(r->out, process);
	sample->thread = profile_thread(r->out, thread);
	sample->labels = profile_label_set(r->out, labels, count);
}

static uint32_t read_stack(struct reader *r, const Pprof__Sample *in, uint32_t thread)
{
	struct profile *out = r->out;
	r->frames.count = 0;
	for (size_t i = in->n_locations; i--;) {
		uint64_t run = map_get(&r->locations, in->locations[i]);
		if (!require(r, run, "a sample's location is missing"))
			return 0;
		const struct interned *frames = &r->runs.entries.items[run - 1];
		size_t count = frames->size / sizeof(uint32_t);
		if (!require(r, count <= r->frames_left,
			     "its stacks have more than the limit of 8 frames for each byte of it"))
			return 0;
		r->frames_left -= count;
		vec_reserve(&r->frames, count);
		memcpy(r->frames.items + r->frames.count, frames->data, frames->size);
		r->frames.count += count;
		if (r->frames.count >= 3 * PROFILE_MAX_DEPTH)
			vec_remove(&r->frames, 1, PROFILE_MAX_DEPTH);
	}
	if (!r->frames.count)
		return 0;
	// A profile that began as folded text names its process twice: see grouping.h.
	struct profile_frame root = out->frames.items[r->frames.items[0]];
	uint32_t name = out->processes.items[out->threads.items[thread].process].name;
	if (!root.module && !root.address && name &&
	    out->functions.items[root.function].name == name) {
		root.kind = FRAME_MARKER;
		r->frames.items[0] = profile_frame(out, root);
	}
	return reader_stack(out, r->frames.items, r->frames.count, 1);
}

static uint64_t size_of(int64_t value)
{
	return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static void read_sample(struct reader *r, const Pprof__Sample *in)
{
	struct profile_sample sample = { .time = r->out->start };
	read_labels(r, in, &sample);
	sample.stack = read_stack(r, in, sample.thread);
	vec_each(source, &r->sources) {
		const struct profile_event *event = &r->out->events.items[source->event];
		sample.event = source->event;
		bool wraps = __builtin_mul_overflow(in->values[source->weights], source->scale,
						    &sample.weight);
		uint64_t size = size_of(sample.weight), period = (uint64_t)event->period;
		if (source->counts != NO_COLUMN)
			sample.count = size_of(in->values[source->counts]);
		else if (period > 1)
			sample.count = size ? MAX((size + period / 2) / period, 1) : 0;
		else
			sample.count =
				strcmp(profile_text(r->out, event->unit), "count") ? !!size : size;
		r->magnitude += (long double)MAX(size, sample.count);
		require(r, !wraps && r->magnitude < (long double)READER_MAX_TOTAL,
			"its values add up to more than 2^62");
		if (sample.count || sample.weight)
			vec_push(&r->out->samples, sample);
	}
}

// A host that every sample names is the profile's.
static void find_host(struct profile *profile)
{
	const char *host = NULL;
	vec_each(sample, &profile->samples) {
		const char *own = profile_label_value(profile, sample->labels, "host");
		if (!own || (host && own != host))
			return;
		host = own;
	}
	profile->labels = profile_label_with(profile, 0, "host", host);
}

static bool read_message(struct reader *r, size_t memory, struct error *err)
{
	const Pprof__Profile *in = r->in;
	for (size_t i = 0; i < in->n_strings; i++)
		r->strings[i] =
			in->strings[i].len
				? profile_string_sized(r->out, (const char *)in->strings[i].data,
						       in->strings[i].len)
				: 0;
	require(r, in->n_columns <= PROFILE_MAX_EVENTS, "it has more than 1024 sample types");
	require(r, in->n_columns || !in->n_samples, "it has no sample types");
	for (size_t i = 0; i < in->n_samples; i++)
		require(r, in->samples[i]->n_values == in->n_columns,
			"a sample does not have one value for each sample type");
	if (in->start_unix_ns > 0 && in->start_unix_ns < READER_MAX_TOTAL) {
		r->out->start = in->start_unix_ns;
		r->out->end = r->out->start +
			      MIN(MAX(in->duration_ns, 0), READER_MAX_TOTAL - 1 - r->out->start);
	}
	if (!r->problem)
		read_columns(r);
	read_mappings(r);
	read_functions(r);
	for (size_t i = 0; i < in->n_locations && !r->problem; i++)
		read_location(r, in->locations[i]);
	for (size_t i = 0; i < in->n_samples && !r->problem; i++) {
		read_sample(r, in->samples[i]);
		if (!reader_check_memory(r->out, memory, err))
			return false;
	}
	find_host(r->out);
	return !r->problem || error_set(err, EBADMSG, "the pprof is invalid: %s", r->problem);
}

static void reader_deinit(struct reader *r)
{
	free(r->strings);
	map_deinit(&r->mappings);
	map_deinit(&r->functions);
	map_deinit(&r->locations);
	strtab_deinit(&r->runs);
	vec_free(&r->sources);
	vec_free(&r->frames);
}

bool pprof_read(const uint8_t *data, size_t size, size_t memory, struct profile *profile,
		struct error *err)
{
	SCOPED(message_store_deinit) struct message_store store = { .limit = memory / 2 };
	const Pprof__Profile *in = message_unpack(&store, &pprof__profile__descriptor, data, size);
	if (store.full)
		return error_set(err, EFBIG, "the pprof needs more than the limit of %s of memory",
				 units_size((int64_t)memory).text);
	if (!in || !in->n_strings || in->strings[0].len)
		return error_set(err, ENOMSG, "not pprof");
	SCOPED(reader_deinit)
	struct reader r = { in, profile, mem_zeroed(in->n_strings, sizeof(*r.strings)),
			    FREE_FRAMES + FRAMES_PER_BYTE * size };
	return read_message(&r, memory, err);
}
