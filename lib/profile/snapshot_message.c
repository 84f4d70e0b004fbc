#include "profile/snapshot_message.h"

#include <errno.h>

// Bounds times and totals, so that sums and differences of them cannot overflow.
#define MAX_MAGNITUDE (INT64_C(1) << 62)

// Interning may merge stored rows, so each table maps stored ids to the profile's.
typedef VEC(uint32_t) id_table;

struct reader {
	const Perfsnap__Snapshot *in;
	struct profile *out;
	bool indexed;
	id_table strings, label_sets, modules, functions, frames, stacks, processes, threads;
	uint64_t total_weight, total_count;
	const char *problem; // The first one found. Reading goes on safely, with zeros.
};

static void check(struct reader *r, bool ok, const char *problem)
{
	if (!ok && !r->problem)
		r->problem = problem;
}

static uint32_t refer(struct reader *r, const id_table *table, uint32_t id)
{
	check(r, id < table->count, "an id is out of range");
	return id < table->count ? table->items[id] : 0;
}

// Row i of a column of a table that has passed whole_rows().
#define CELL(message, field, usual) ((message)->n_##field ? (message)->field[i] : (usual))
#define REFER(table, message, field) refer(r, &r->table, CELL(message, field, 0))

static size_t column_length(const ProtobufCMessage *table, unsigned column)
{
	const ProtobufCFieldDescriptor *field = &table->descriptor->fields[column];
	return field->label == PROTOBUF_C_LABEL_REPEATED
		       ? *(const size_t *)((const char *)table + field->quantifier_offset)
		       : 0;
}

// The length of a table is that of its longest column.
static size_t count_rows(const void *table)
{
	const ProtobufCMessage *message = table;
	size_t rows = 0;
	for (unsigned i = 0; message && i < message->descriptor->n_fields; i++)
		rows = MAX(rows, column_length(message, i));
	return rows;
}

// The same, but 0 after a problem, such as a column that is neither empty nor that long.
static size_t whole_rows(struct reader *r, const void *table)
{
	const ProtobufCMessage *message = table;
	size_t rows = count_rows(table);
	for (unsigned i = 0; message && i < message->descriptor->n_fields; i++)
		check(r, !column_length(message, i) || column_length(message, i) == rows,
		      "columns differ in length");
	return r->problem ? 0 : rows;
}

// The same, for a table of code, which is given room.
#define CODE_ROWS(table, message)                      \
	({                                             \
		size_t rows_ = whole_rows(r, message); \
		vec_reserve(&r->table, rows_);         \
		vec_reserve(&r->out->table, rows_);    \
		rows_;                                 \
	})

// Adds a row to such a table without a search, and gives its id.
#define APPEND(table, row) \
	(r->out->table.items[r->out->table.count] = (row), (uint32_t)r->out->table.count++)

size_t snapshot_message_cost(const Perfsnap__Snapshot *message)
{
	// A row, its index entry and its id, in arrays that may be half empty.
	size_t cost = 96 * (message->n_strings + count_rows(message->label_sets) +
			    count_rows(message->modules) + count_rows(message->functions) +
			    count_rows(message->frames) + count_rows(message->processes) +
			    count_rows(message->threads)) +
		      64 * count_rows(message->stacks);
	for (size_t i = 0; i < message->n_strings; i++)
		cost += message->strings[i].len;
	for (size_t i = 0; i < message->n_events; i++)
		cost += sizeof(struct profile_sample) * count_rows(message->events[i]);
	for (size_t i = 0; i < message->n_series; i++)
		cost += 128 + sizeof(struct profile_point) * count_rows(message->series[i]);
	return cost;
}

static void read_label_sets(struct reader *r, const Perfsnap__LabelSets *in)
{
	for (size_t i = 0, next = 0; in && i < in->n_size && !r->problem; i++) {
		struct profile_label labels[PROFILE_MAX_LABELS];
		size_t size = in->size[i];
		check(r, size <= PROFILE_MAX_LABELS, "a label set has more than 128 labels");
		check(r, size <= MIN(in->n_key, in->n_value) - next, "a label set is cut short");
		if (r->problem)
			return;
		for (size_t at = 0; at < size; at++, next++)
			labels[at] =
				(struct profile_label){ refer(r, &r->strings, in->key[next]),
							refer(r, &r->strings, in->value[next]) };
		vec_push(&r->label_sets, profile_label_set(r->out, labels, size));
	}
}

static void read_modules(struct reader *r, const Perfsnap__Modules *in)
{
	for (size_t i = 0, rows = whole_rows(r, in); i < rows; i++) {
		struct profile_module module = { REFER(strings, in, path),
						 REFER(strings, in, build_id) };
		vec_push(&r->modules, profile_module(r->out, module));
	}
}

static void read_functions(struct reader *r, const Perfsnap__Functions *in)
{
	for (size_t i = 0, rows = CODE_ROWS(functions, in); i < rows; i++) {
		struct profile_function function = { REFER(strings, in, name),
						     REFER(strings, in, system_name),
						     REFER(strings, in, file),
						     CELL(in, start_line, 0) };
		vec_push(&r->functions, r->indexed ? profile_function(r->out, function)
						   : APPEND(functions, function));
	}
}

static void read_frames(struct reader *r, const Perfsnap__Frames *in)
{
	uint64_t address = 0;
	uint32_t function = 0;
	for (size_t i = 0, rows = CODE_ROWS(frames, in); i < rows; i++) {
		address += (uint64_t)CELL(in, address_delta, 0);
		function += (uint32_t)CELL(in, function_delta, 0);
		uint32_t kind = CELL(in, kind, 0);
		struct profile_frame frame = {
			.address = address,
			.module = REFER(modules, in, module),
			.function = refer(r, &r->functions, function),
			.line = CELL(in, line, 0),
			.entry_distance = CELL(in, entry_distance, 0),
			.kind = kind <= FRAME_JAVA ? kind : FRAME_NATIVE,
			.flags = CELL(in, flags, 0),
		};
		vec_push(&r->frames,
			 r->indexed ? profile_frame(r->out, frame) : APPEND(frames, frame));
	}
}

static void read_stacks(struct reader *r, const Perfsnap__Stacks *in)
{
	size_t rows = CODE_ROWS(stacks, in);
	SCOPED(mem_release) uint16_t *depths = mem_zeroed(rows + 1, sizeof(*depths));
	uint32_t frame = 0;
	for (size_t i = 0; i < rows; i++) {
		size_t distance = CELL(in, parent_distance, 0);
		check(r, distance && distance <= i + 1, "a stack's parent does not come before it");
		if (r->problem)
			return;
		depths[i + 1] = depths[i + 1 - distance] + 1;
		check(r, depths[i + 1] <= PROFILE_MAX_DEPTH, "a stack is deeper than 4096 frames");
		frame += (uint32_t)CELL(in, frame_delta, 0);
		struct profile_stack stack = { r->stacks.items[i + 1 - distance],
					       refer(r, &r->frames, frame) };
		vec_push(&r->stacks, r->indexed ? profile_stack(r->out, stack.parent, stack.frame)
						: APPEND(stacks, stack));
	}
}

static void read_processes(struct reader *r, const Perfsnap__Processes *in)
{
	for (size_t i = 0, rows = whole_rows(r, in); i < rows; i++) {
		struct profile_process process = { CELL(in, pid, 0), CELL(in, parent_pid, 0),
						   REFER(strings, in, name),
						   REFER(label_sets, in, labels),
						   REFER(strings, in, ancestors) };
		vec_push(&r->processes, profile_process(r->out, process));
	}
}

static void read_threads(struct reader *r, const Perfsnap__Threads *in)
{
	for (size_t i = 0, rows = whole_rows(r, in); i < rows; i++) {
		struct profile_thread thread = { REFER(processes, in, process), CELL(in, tid, 0),
						 REFER(strings, in, name) };
		vec_push(&r->threads, profile_thread(r->out, thread));
	}
}

static int64_t checked_time(struct reader *r, int64_t time)
{
	bool ok = time > -MAX_MAGNITUDE && time < MAX_MAGNITUDE;
	check(r, ok, "a time is out of range");
	return ok ? time : 0;
}

static int64_t advance(struct reader *r, int64_t time, int64_t ticks)
{
	int64_t step;
	if (__builtin_mul_overflow(ticks, r->in->tick_ns, &step) ||
	    __builtin_add_overflow(time, step, &time))
		time = INT64_MAX;
	return checked_time(r, time);
}

static void add_to_total(struct reader *r, uint64_t *total, uint64_t amount)
{
	check(r, amount < (uint64_t)MAX_MAGNITUDE - *total, "the samples add up to more than 2^62");
	*total += r->problem ? 0 : amount;
}

static const char *text_of(struct reader *r, uint32_t string)
{
	return profile_text(r->out, refer(r, &r->strings, string));
}

static void read_event(struct reader *r, const Perfsnap__Event *in)
{
	check(r, in->period >= 0, "an event's period is negative");
	uint32_t event =
		profile_event(r->out, text_of(r, in->name), text_of(r, in->unit), in->period);
	uint32_t thread = 0;
	int64_t time = r->out->start;
	size_t rows = whole_rows(r, in);
	struct profile_sample *out = vec_reserve(&r->out->samples, rows) + r->out->samples.count;
	r->out->samples.count += rows;
	for (size_t i = 0; i < rows; i++) {
		thread += (uint32_t)CELL(in, thread_delta, 0);
		time = advance(r, time, CELL(in, ticks_delta, 0));
		struct profile_sample sample = {
			.time = time,
			.weight = CELL(in, weight, in->period),
			.count = CELL(in, count, 1),
			.event = event,
			.thread = refer(r, &r->threads, thread),
			.stack = REFER(stacks, in, stack),
			.labels = REFER(label_sets, in, labels),
		};
		add_to_total(r, &r->total_weight,
			     sample.weight < 0 ? -(uint64_t)sample.weight
					       : (uint64_t)sample.weight);
		add_to_total(r, &r->total_count, sample.count);
		out[i] = sample;
	}
}

static void read_series(struct reader *r, const Perfsnap__Series *in)
{
	struct profile_series *series =
		profile_series(r->out, text_of(r, in->name), text_of(r, in->unit),
			       refer(r, &r->label_sets, in->labels), in->cumulative);
	int64_t time = r->out->start;
	for (size_t i = 0, rows = whole_rows(r, in); i < rows; i++) {
		time = advance(r, time, CELL(in, ticks_delta, 0));
		vec_push(&series->points, (struct profile_point){ time, CELL(in, value, 0) });
	}
}

static void read_spans(struct reader *r, Perfsnap__Span *const *in, size_t count,
		       profile_span_list *out)
{
	for (size_t i = 0; i < count; i++)
		vec_push(out, (struct profile_span){ refer(r, &r->strings, in[i]->name),
						     refer(r, &r->label_sets, in[i]->labels),
						     checked_time(r, in[i]->start_unix_ns),
						     checked_time(r, in[i]->end_unix_ns) });
}

static void read_heading(struct reader *r)
{
	const Perfsnap__Snapshot *in = r->in;
	check(r, in->id.len == PROFILE_ID_BYTES, "its id is not 16 bytes");
	if (in->id.len == PROFILE_ID_BYTES)
		memcpy(r->out->id, in->id.data, PROFILE_ID_BYTES);
	// A kind from the future must not be taken for one that counts in totals.
	r->out->kind =
		(unsigned)in->kind <= PROFILE_MERGED ? (enum profile_kind)in->kind : PROFILE_COPY;
	r->out->start = checked_time(r, in->start_unix_ns);
	r->out->end = checked_time(r, in->end_unix_ns);
	check(r, r->out->start <= r->out->end, "it ends before it starts");
	r->out->labels = refer(r, &r->label_sets, in->labels);
	r->out->attributes = refer(r, &r->label_sets, in->attributes);
	r->out->name = refer(r, &r->strings, in->name);
	r->out->reason = refer(r, &r->strings, in->reason);
}

static void read_all(struct reader *r)
{
	const Perfsnap__Snapshot *in = r->in;
	for (size_t i = 0; i < in->n_strings; i++)
		vec_push(&r->strings,
			 profile_string_sized(r->out, (const char *)in->strings[i].data,
					      in->strings[i].len));
	read_label_sets(r, in->label_sets);
	read_heading(r);
	read_modules(r, in->modules);
	read_functions(r, in->functions);
	read_frames(r, in->frames);
	read_stacks(r, in->stacks);
	read_processes(r, in->processes);
	read_threads(r, in->threads);
	check(r, in->n_events <= PROFILE_MAX_EVENTS, "it has more than 1024 events");
	for (size_t i = 0; i < in->n_events && !r->problem; i++)
		read_event(r, in->events[i]);
	for (size_t i = 0; i < in->n_series; i++)
		read_series(r, in->series[i]);
	read_spans(r, in->spans, in->n_spans, &r->out->spans);
	read_spans(r, in->gaps, in->n_gaps, &r->out->gaps);
	for (size_t i = 0; i < in->n_losses; i++)
		profile_add_loss(r->out, text_of(r, in->losses[i]->name), in->losses[i]->count);
	for (size_t i = 0; i < in->n_notices; i++)
		profile_add_notice(r->out, text_of(r, in->notices[i]));
}

struct profile *snapshot_message_read(const Perfsnap__Snapshot *message, bool indexed,
				      struct error *err)
{
	struct reader r = { message, profile_create(), indexed };
	id_table *tables[] = { &r.strings, &r.label_sets, &r.modules,	&r.functions,
			       &r.frames,  &r.stacks,	  &r.processes, &r.threads };
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		vec_push(tables[i], 0);
	read_all(&r);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		vec_free(tables[i]);
	if (!r.problem)
		return r.out;
	error_format(err, EBADMSG, "the snapshot is invalid: %s", r.problem);
	profile_destroy(r.out);
	return NULL;
}
