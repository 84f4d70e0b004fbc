// OpenTelemetry profiles: a resource for each process, and in it a profile for each event. Samples
// have one value and no times, which is the shape that every receiver takes.
#include "otlp_profiles.pb-c.h"
#include "profile/backend_writers.h"
#include "profile/flat.h"
#include "profile/message.h"
#include "profile/otlp_labels.h"
#include "profile/writers.h"

#define CREATE(w, type) message_create(&(w)->arena, &otlp_profiles__##type##__descriptor)

// Its value is the string, or else the number.
struct attribute {
	uint32_t key, string;
	int64_t number;
};

struct writer {
	enum otlp_version version;
	bool with_ids;
	struct flat flat;
	struct arena arena;
	OtlpProfiles__Request *out;
	VEC(struct attribute) attributes;
	struct intern_index index;
	long double carry[PROFILE_MAX_EVENTS];
};

static const char *const frame_types[] = {
	[FRAME_NATIVE] = "native",
	[FRAME_KERNEL] = "kernel",
	[FRAME_PYTHON] = "cpython",
	[FRAME_JAVA] = "jvm",
};

static OtlpCommon__Value *make_value(struct writer *w, uint32_t string, int64_t number)
{
	return string ? otlp_text(&w->arena, profile_text(w->flat.profile, string))
		      : otlp_number(&w->arena, number);
}

static int32_t attribute_id(struct writer *w, const char *key, uint32_t string, int64_t number)
{
	struct attribute attribute = { profile_string(w->flat.profile, key), string, number };
	return (int32_t)intern_item(&w->index, &w->attributes, attribute);
}

static OtlpProfiles__ScopeProfiles *write_process(struct writer *w, uint32_t id)
{
	const struct profile *profile = w->flat.profile;
	const struct profile_process *process = &profile->processes.items[id];
	OtlpProfiles__ResourceProfiles *out = CREATE(w, resource_profiles);
	struct otlp_attributes list = otlp_attributes_of(&w->arena, profile, process->labels);
	if (process->name)
		otlp_attributes_add(&list, "process.executable.name",
				    make_value(w, process->name, 0));
	if (process->pid)
		otlp_attributes_add(&list, "process.pid", make_value(w, 0, process->pid));
	out->resource = otlp_resource(&list);

	OtlpProfiles__ScopeProfiles *scope = CREATE(w, scope_profiles);
	scope->scope = otlp_scope(&w->arena);
	message_reserve(&w->arena, scope, profiles, w->flat.events.count);
	message_reserve(&w->arena, out, scopes, 1);
	message_add(out, scopes, scope);
	message_add(w->out, resources, out);
	return scope;
}

// CPU time goes as samples with a period, by convention, and any other event as its weights.
static struct measure measure_for(const struct writer *w, uint32_t event)
{
	struct measure measure = w->flat.measure;
	if (measure.kind == MEASURE_SCALED && (!measure_is_cpu_time(measure.profile, event) ||
					       measure.profile->events.items[event].period <= 1))
		measure.kind = MEASURE_WEIGHT;
	return measure;
}

static OtlpProfiles__ValueType *make_type(struct writer *w, const char *type, const char *unit)
{
	OtlpProfiles__ValueType *out = CREATE(w, value_type);
	out->type = (int32_t)profile_string(w->flat.profile, type);
	out->unit = (int32_t)profile_string(w->flat.profile, unit);
	return out;
}

// protobuf-c packs a message by its own descriptor, whatever the type of the field that holds it.
static OtlpProfiles__Sample *renumber(struct writer *w, const OtlpProfiles__Sample *sample)
{
	OtlpProfiles__OldSample *old = CREATE(w, old_sample);
	old->stack = sample->stack;
	old->values = sample->values;
	old->n_values = sample->n_values;
	old->attributes = sample->attributes;
	old->n_attributes = sample->n_attributes;
	return (void *)old;
}

static OtlpProfiles__Sample *write_sample(struct writer *w, const struct profile_sample *sample,
					  int64_t value)
{
	const struct profile *profile = w->flat.profile;
	const struct profile_thread *thread = &profile->threads.items[sample->thread];
	size_t count;
	const struct profile_label *labels = profile_labels(profile, sample->labels, &count);
	OtlpProfiles__Sample *out = CREATE(w, sample);
	out->stack = (int32_t)sample->stack;
	message_reserve(&w->arena, out, values, 1);
	message_add(out, values, value);
	message_reserve(&w->arena, out, attributes, count + 2);
	if (thread->name && !profile_label_value(profile, sample->labels, "thread.name"))
		message_add(out, attributes, attribute_id(w, "thread.name", thread->name, 0));
	if (thread->tid && !profile_label_value(profile, sample->labels, "thread.id"))
		message_add(out, attributes, attribute_id(w, "thread.id", 0, thread->tid));
	for (size_t i = 0; i < count; i++)
		message_add(
			out, attributes,
			attribute_id(w, profile_text(profile, labels[i].key), labels[i].value, 0));
	return w->version == OTLP_1_10 ? out : renumber(w, out);
}

// The samples are all of one process and one event.
static OtlpProfiles__Profile *write_profile(struct writer *w, const struct profile_sample *samples,
					    size_t count)
{
	const struct profile *profile = w->flat.profile;
	const struct profile_event *event = &profile->events.items[samples->event];
	struct measure measure = measure_for(w, samples->event);
	SCOPED(buf_deinit) struct buf type = { 0 };
	measure_append_type(profile, samples->event, &type);
	OtlpProfiles__Profile *out = CREATE(w, profile);
	out->period_type = make_type(w, buf_text(&type), profile_text(profile, event->unit));
	out->sample_type = measure.kind == MEASURE_WEIGHT ? out->period_type
							  : make_type(w, "samples", "count");
	out->period = event->period;
	out->start_unix_ns = (uint64_t)profile->start;
	out->duration_ns = (uint64_t)profile->end - (uint64_t)profile->start;
	if (w->with_ids) {
		out->id = (ProtobufCBinaryData){ PROFILE_ID_BYTES,
						 arena_alloc(&w->arena, PROFILE_ID_BYTES) };
		random_bytes(out->id.data, out->id.len);
	}
	message_reserve(&w->arena, out, samples, count);
	for (size_t i = 0; i < count; i++) {
		int64_t value = measure_round(measure_sample(&measure, &samples[i]),
					      &w->carry[samples->event]);
		if (value)
			message_add(out, samples, write_sample(w, &samples[i], value));
	}
	return out;
}

static uint32_t process_of(const struct profile *profile, const struct profile_sample *sample)
{
	return profile->threads.items[sample->thread].process;
}

static int compare_samples(const void *a, const void *b, void *profile)
{
	const struct profile_sample *x = a, *y = b;
	uint32_t left[] = { process_of(profile, x), x->event, x->thread, x->stack, x->labels };
	uint32_t right[] = { process_of(profile, y), y->event, y->thread, y->stack, y->labels };
	size_t at = 0;
	while (at + 1 < ARRAY_SIZE(left) && left[at] == right[at])
		at++;
	return COMPARE(left[at], right[at]);
}

static void write_resources(struct writer *w)
{
	struct profile *profile = w->flat.profile;
	struct profile_sample *samples = profile->samples.items;
	size_t count = profile->samples.count;
	if (count)
		qsort_r(samples, count, sizeof(*samples), compare_samples, profile);
	message_reserve(&w->arena, w->out, resources, profile->processes.count);
	OtlpProfiles__ScopeProfiles *scope = NULL;
	for (size_t start = 0, end = 0; start < count; start = end) {
		uint32_t process = process_of(profile, &samples[start]);
		while (end < count && process_of(profile, &samples[end]) == process &&
		       samples[end].event == samples[start].event)
			end++;
		if (!scope || process != process_of(profile, &samples[start - 1]))
			scope = write_process(w, process);
		message_add(scope, profiles, write_profile(w, samples + start, end - start));
	}
}

static void write_mappings(struct writer *w, OtlpProfiles__Dictionary *dictionary)
{
	message_reserve(&w->arena, dictionary, mappings, w->flat.mappings.count);
	vec_each(row, &w->flat.mappings) {
		OtlpProfiles__Mapping *out = CREATE(w, mapping);
		out->start = row->start;
		out->limit = row->limit;
		out->path = (int32_t)row->path;
		message_reserve(&w->arena, out, attributes, 1);
		if (row->build_id)
			message_add(out, attributes,
				    attribute_id(w, "process.executable.build_id.gnu",
						 row->build_id, 0));
		message_add(dictionary, mappings, out);
	}
}

static void write_locations(struct writer *w, OtlpProfiles__Dictionary *dictionary)
{
	struct profile *profile = w->flat.profile;
	message_reserve(&w->arena, dictionary, locations, w->flat.locations.count);
	vec_each(row, &w->flat.locations) {
		OtlpProfiles__Location *out = CREATE(w, location);
		out->mapping = (int32_t)row->mapping;
		out->address = row->address;
		message_reserve(&w->arena, out, lines, row->frame_count);
		for (size_t i = 0; i < row->frame_count; i++) {
			OtlpProfiles__Line *line = CREATE(w, line);
			line->function = (int32_t)profile->frames.items[row->frames[i]].function;
			line->line = profile->frames.items[row->frames[i]].line;
			message_add(out, lines, line);
		}
		// A native frame without a mapping came from a format that does not say what it is.
		const char *type =
			row->kind < ARRAY_SIZE(frame_types) ? frame_types[row->kind] : NULL;
		message_reserve(&w->arena, out, attributes, 1);
		if (type && (row->mapping || row->kind != FRAME_NATIVE))
			message_add(out, attributes,
				    attribute_id(w, "profile.frame.type",
						 profile_string(profile, type), 0));
		message_add(dictionary, locations, out);
	}
}

static void write_functions_and_stacks(struct writer *w, OtlpProfiles__Dictionary *dictionary)
{
	message_reserve(&w->arena, dictionary, functions, w->flat.profile->functions.count);
	vec_each(row, &w->flat.profile->functions) {
		OtlpProfiles__Function *out = CREATE(w, function);
		out->name = (int32_t)row->name;
		out->system_name = (int32_t)row->system_name;
		out->file = (int32_t)row->file;
		out->start_line = row->start_line;
		message_add(dictionary, functions, out);
	}
	message_reserve(&w->arena, dictionary, stacks, w->flat.stacks.entries.count);
	for (uint32_t id = 0; id < w->flat.stacks.entries.count; id++) {
		OtlpProfiles__Stack *out = CREATE(w, stack);
		out->locations = (int32_t *)flat_stack(&w->flat, id, &out->n_locations);
		message_add(dictionary, stacks, out);
	}
}

// Last, because the rest adds attributes and strings.
static void write_dictionary(struct writer *w)
{
	static uint8_t zeros[16];
	OtlpProfiles__Dictionary *dictionary = w->out->dictionary = CREATE(w, dictionary);
	write_mappings(w, dictionary);
	write_locations(w, dictionary);
	write_functions_and_stacks(w, dictionary);
	OtlpProfiles__Link *link = CREATE(w, link);
	link->trace_id = (ProtobufCBinaryData){ 16, zeros };
	link->span_id = (ProtobufCBinaryData){ 8, zeros };
	message_reserve(&w->arena, dictionary, links, 1);
	message_add(dictionary, links, link);
	message_reserve(&w->arena, dictionary, attributes, w->attributes.count);
	vec_each(row, &w->attributes) {
		OtlpProfiles__Attribute *out = CREATE(w, attribute);
		out->key = (int32_t)row->key;
		out->value = row->key ? make_value(w, row->string, row->number) : NULL;
		message_add(dictionary, attributes, out);
	}
	message_reserve(&w->arena, dictionary, strings, w->flat.profile->strings.entries.count);
	vec_each(text, &w->flat.profile->strings.entries)
		message_add(dictionary, strings, (char *)text->data);
}

static void writer_deinit(struct writer *w)
{
	flat_deinit(&w->flat);
	arena_deinit(&w->arena);
	vec_free(&w->attributes);
	intern_index_deinit(&w->index);
}

static bool write_request(struct writer *w, const struct profile *profile,
			  const struct output_options *options, struct buf *out, struct error *err)
{
	if (!flat_init(&w->flat, profile, options, err))
		return false;
	w->out = CREATE(w, request);
	attribute_id(w, "", 0, 0);
	write_resources(w);
	write_dictionary(w);
	return message_pack(w->out, out, err);
}

bool otlp_write(const struct profile *profile, const struct output_options *options,
		struct buf *out, struct error *err)
{
	SCOPED(writer_deinit) struct writer w = { OTLP_1_10 };
	return write_request(&w, profile, options, out, err);
}

bool otlp_write_upload(const struct profile *profile, enum otlp_version version, struct buf *out,
		       struct error *err)
{
	SCOPED(writer_deinit) struct writer w = { version, .with_ids = version != OTLP_1_8 };
	return write_request(&w, profile, &(struct output_options){ 0 }, out, err);
}
