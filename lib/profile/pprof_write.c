// pprof, gzipped, in the form that go tool pprof, Pyroscope and Parca all take: ids from 1 in the
// order of their tables, and string labels only.
#include "pprof.pb-c.h"
#include "profile/backend_writers.h"
#include "profile/flat.h"
#include "profile/grouping.h"
#include "profile/gzip.h"
#include "profile/message.h"
#include "profile/selector.h"
#include "profile/writers.h"

#define CREATE(w, type) message_create(&(w)->arena, &pprof__##type##__descriptor)

struct columns {
	size_t counts, weights; // The same for an event that needs only one.
};

struct writer {
	bool bare;
	struct flat flat;
	struct arena arena;
	Pprof__Profile *out;
	struct columns columns[PROFILE_MAX_EVENTS];
	struct map labelled; // A thread and a label set, to a sample that has their labels.
};

static bool has_column(const struct writer *w, uint32_t type)
{
	for (size_t i = 0; i < w->out->n_columns; i++)
		if (w->out->columns[i]->type == type)
			return true;
	return false;
}

static size_t add_column(struct writer *w, const char *name, uint32_t unit)
{
	Pprof__ValueType *column = CREATE(w, value_type);
	column->type = profile_string(w->flat.profile, name);
	for (unsigned number = 2; has_column(w, (uint32_t)column->type); number++) {
		SCOPED(mem_release) char *numbered = mem_printf("%u_%.200s", number, name);
		column->type = profile_string(w->flat.profile, numbered);
	}
	column->unit = unit;
	message_add(w->out, columns, column);
	return w->out->n_columns - 1;
}

static void write_columns(struct writer *w)
{
	struct profile *profile = w->flat.profile;
	uint32_t count = profile_string(profile, "count");
	message_reserve(&w->arena, w->out, columns, 2 * w->flat.events.count + 1);
	vec_each(id, &w->flat.events) {
		const struct profile_event *event = &profile->events.items[*id];
		struct columns *columns = &w->columns[*id];
		SCOPED(buf_deinit) struct buf type = { 0 };
		measure_append_type(profile, *id, &type);
		SCOPED(mem_release)
		char *counts = mem_printf("%s" FLAT_COUNTS_SUFFIX, buf_text(&type));
		// With a period of 1 the weights stand alone, as a heap profile's do.
		columns->counts =
			event->period == 1
				? w->out->n_columns
				: add_column(w, w->out->n_columns ? counts : "samples", count);
		columns->weights = add_column(w, buf_text(&type), event->unit);
	}
	if (!w->flat.events.count) {
		add_column(w, "samples", count);
		return;
	}
	uint32_t first = w->flat.events.items[0];
	const struct columns *columns = &w->columns[first];
	bool counted = w->flat.measure.kind == MEASURE_SAMPLES;
	w->out->default_column =
		w->out->columns[counted ? columns->counts : columns->weights]->type;
	w->out->period_type = w->out->columns[columns->weights];
	w->out->period = profile->events.items[first].period;
}

static void add_label(struct writer *w, Pprof__Sample *out, uint32_t key, uint32_t value)
{
	for (size_t i = 0; i < out->n_labels; i++)
		if (out->labels[i]->key == key)
			return;
	Pprof__Label *label = CREATE(w, label);
	label->key = key;
	label->text = value;
	message_add(out, labels, label);
}

static void write_labels(struct writer *w, const struct profile_sample *sample, Pprof__Sample *out)
{
	static const char *const keys[] = { "process", "pid", "thread", "tid" };
	struct profile *profile = w->flat.profile;
	uint64_t pair = (uint64_t)sample->thread << 32 | sample->labels;
	const Pprof__Sample *earlier = map_get_pointer(&w->labelled, pair);
	if (earlier) {
		out->labels = earlier->labels;
		out->n_labels = earlier->n_labels;
		return;
	}
	map_put_pointer(&w->labelled, pair, out);
	const struct profile_thread *thread = &profile->threads.items[sample->thread];
	const struct profile_process *process = &profile->processes.items[thread->process];
	size_t own_count, process_count;
	const struct profile_label *own = profile_labels(profile, sample->labels, &own_count);
	const struct profile_label *shared =
		profile_labels(profile, process->labels, &process_count);
	message_reserve(&w->arena, out, labels, ARRAY_SIZE(keys) + own_count + process_count);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		char scratch[16];
		const char *value =
			selector_sample_label(profile, sample->thread, 0, keys[i], scratch);
		// Readers take a sample without a process for one of the first mapping's.
		value = value || i ? value : UNKNOWN_NAME;
		if (value)
			add_label(w, out, profile_string(profile, keys[i]),
				  profile_string(profile, value));
	}
	for (size_t i = 0; i < own_count; i++)
		add_label(w, out, own[i].key, own[i].value);
	for (size_t i = 0; i < process_count; i++)
		add_label(w, out, shared[i].key, shared[i].value);
}

static void write_sample(struct writer *w, const struct profile_sample *sample)
{
	Pprof__Sample *out = CREATE(w, sample);
	size_t depth;
	const uint32_t *locations = flat_stack(&w->flat, sample->stack, &depth);
	message_reserve(&w->arena, out, locations, depth);
	for (size_t i = 0; i < depth; i++)
		message_add(out, locations, locations[i]);
	message_reserve(&w->arena, out, values, w->out->n_columns);
	while (out->n_values < w->out->n_columns)
		message_add(out, values, 0);
	const struct columns *columns = &w->columns[sample->event];
	out->values[columns->counts] = (sample->weight < 0 ? -1 : 1) * (int64_t)sample->count;
	out->values[columns->weights] = sample->weight;
	if (!w->bare)
		write_labels(w, sample, out);
	message_add(w->out, samples, out);
}

static void write_mappings(struct writer *w)
{
	message_reserve(&w->arena, w->out, mappings, w->flat.mappings.count);
	for (size_t id = 1; id < w->flat.mappings.count; id++) {
		const struct flat_mapping *row = &w->flat.mappings.items[id];
		Pprof__Mapping *out = CREATE(w, mapping);
		out->id = id;
		out->start = row->start;
		out->limit = row->limit;
		out->path = row->path;
		out->build_id = row->build_id;
		out->has_functions = row->named;
		message_add(w->out, mappings, out);
	}
}

static void write_locations(struct writer *w)
{
	message_reserve(&w->arena, w->out, locations, w->flat.locations.count);
	for (size_t id = 1; id < w->flat.locations.count; id++) {
		const struct flat_location *row = &w->flat.locations.items[id];
		Pprof__Location *out = CREATE(w, location);
		out->id = id;
		out->mapping = row->mapping;
		out->address = row->address;
		message_reserve(&w->arena, out, lines, row->frame_count);
		for (size_t i = 0; i < row->frame_count; i++) {
			Pprof__Line *line = CREATE(w, line);
			line->function = w->flat.profile->frames.items[row->frames[i]].function;
			line->line = w->flat.profile->frames.items[row->frames[i]].line;
			message_add(out, lines, line);
		}
		message_add(w->out, locations, out);
	}
}

static void write_functions(struct writer *w)
{
	const struct profile *profile = w->flat.profile;
	message_reserve(&w->arena, w->out, functions, profile->functions.count);
	for (size_t id = 1; id < profile->functions.count; id++) {
		const struct profile_function *row = &profile->functions.items[id];
		Pprof__Function *out = CREATE(w, function);
		out->id = id;
		out->name = row->name;
		out->system_name = row->system_name;
		out->file = row->file;
		out->start_line = row->start_line;
		message_add(w->out, functions, out);
	}
}

// Last, because the rest adds strings.
static void write_strings(struct writer *w, const struct profile *source)
{
	struct profile *profile = w->flat.profile;
	message_reserve(&w->arena, w->out, comments, source->notices.count);
	vec_each(notice, &source->notices)
		message_add(w->out, comments,
			    profile_string(profile, profile_text(source, *notice)));
	message_reserve(&w->arena, w->out, strings, profile->strings.entries.count);
	vec_each(text, &profile->strings.entries)
		message_add(w->out, strings,
			    ((ProtobufCBinaryData){ text->size, (uint8_t *)text->data }));
}

static void writer_deinit(struct writer *w)
{
	flat_deinit(&w->flat);
	arena_deinit(&w->arena);
	map_deinit(&w->labelled);
}

static bool write_plain(const struct profile *profile, const struct output_options *options,
			bool bare, struct buf *out, struct error *err)
{
	SCOPED(writer_deinit) struct writer w = { bare };
	if (!flat_init(&w.flat, profile, options, err))
		return false;
	w.out = CREATE(&w, profile);
	w.out->start_unix_ns = profile->start;
	w.out->duration_ns = profile->end - profile->start;
	write_columns(&w);
	size_t samples = w.flat.profile->samples.count;
	if (!output_check_size(samples * w.out->n_columns * sizeof(int64_t), err))
		return false;
	message_reserve(&w.arena, w.out, samples, samples);
	vec_each(sample, &w.flat.profile->samples)
		write_sample(&w, sample);
	write_mappings(&w);
	write_locations(&w);
	write_functions(&w);
	write_strings(&w, profile);
	return message_pack(w.out, out, err);
}

bool pprof_write(const struct profile *profile, const struct output_options *options,
		 struct buf *out, struct error *err)
{
	SCOPED(buf_deinit) struct buf plain = { 0 };
	if (!write_plain(profile, options, false, &plain, err))
		return false;
	gzip_compress(plain.data, plain.size, out);
	return true;
}

bool pprof_write_bare(const struct profile *profile, struct buf *out, struct error *err)
{
	return write_plain(profile, &(struct output_options){ 0 }, true, out, err);
}
