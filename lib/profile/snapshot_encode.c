#include "profile/snapshot.h"

#include <endian.h>
#include <errno.h>

#include "base/clock.h"
#include "base/units.h"
#include "profile/snapshot_frame.h"
#include "profile/snapshot_order.h"
#include "profile/snapshot_zstd.h"
#include "snapshot.pb-c.h"

// The message and all its columns live in `arena`.
struct encoder {
	const struct profile *profile;
	struct ordered_code code;
	struct arena arena;
};

#define ALLOCATE(e, pointer, rows) \
	((pointer) = arena_alloc(&(e)->arena, (rows) * sizeof(*(pointer))))

// Fills a column with `value` for each `row` of an array, where `before` is the row before it.
#define COLUMN(e, message, field, array, rows, value)                                     \
	do {                                                                              \
		(message)->n_##field = (rows);                                            \
		ALLOCATE(e, (message)->field, (message)->n_##field);                      \
		for (size_t i = 0; i < (message)->n_##field; i++) {                       \
			const __typeof__(*(array)) *row = (array) + i;                    \
			__attribute__((unused)) const __typeof__(*row) *before = row - 1; \
			(message)->field[i] = (value);                                    \
		}                                                                         \
	} while (0)

// Leaves the column out if it holds nothing but its default.
#define DROP_DEFAULT(message, field, usual)                                              \
	do {                                                                             \
		size_t same = 0;                                                         \
		while (same < (message)->n_##field && (message)->field[same] == (usual)) \
			same++;                                                          \
		if (same == (message)->n_##field)                                        \
			(message)->n_##field = 0;                                        \
	} while (0)

// For a table whose row 0 is not stored.
#define TABLE_COLUMN(e, message, field, table, value) \
	COLUMN(e, message, field, (e)->table.items + 1, (e)->table.count - 1, value)

#define CREATE(e, pointer, type) perfsnap__##type##__init(ALLOCATE(e, pointer, 1))

static int64_t ticks(const struct encoder *e, int64_t time)
{
	int64_t offset = time - e->profile->start;
	return offset / MILLISECOND - (offset % MILLISECOND < 0);
}

static void encode_label_sets(struct encoder *e, Perfsnap__LabelSets *out)
{
	TABLE_COLUMN(e, out, size, profile->label_sets.entries,
		     row->size / sizeof(struct profile_label));
	size_t total = 0;
	for (size_t i = 0; i < out->n_size; i++)
		total += out->size[i];
	ALLOCATE(e, out->key, total);
	ALLOCATE(e, out->value, total);
	for (uint32_t set = 1; set <= out->n_size; set++) {
		size_t count;
		const struct profile_label *labels = profile_labels(e->profile, set, &count);
		for (size_t i = 0; i < count; i++) {
			out->key[out->n_key++] = labels[i].key;
			out->value[out->n_value++] = labels[i].value;
		}
	}
}

static void encode_code(struct encoder *e, Perfsnap__Snapshot *out)
{
	CREATE(e, out->modules, modules);
	TABLE_COLUMN(e, out->modules, path, profile->modules, row->path);
	TABLE_COLUMN(e, out->modules, build_id, profile->modules, row->build_id);

	CREATE(e, out->functions, functions);
	TABLE_COLUMN(e, out->functions, name, code.functions, row->name);
	TABLE_COLUMN(e, out->functions, system_name, code.functions, row->system_name);
	TABLE_COLUMN(e, out->functions, file, code.functions, row->file);
	TABLE_COLUMN(e, out->functions, start_line, code.functions, row->start_line);

	CREATE(e, out->frames, frames);
	TABLE_COLUMN(e, out->frames, module, code.frames, row->module);
	TABLE_COLUMN(e, out->frames, address_delta, code.frames,
		     (int64_t)(row->address - before->address));
	TABLE_COLUMN(e, out->frames, function_delta, code.frames,
		     (int32_t)(row->function - before->function));
	TABLE_COLUMN(e, out->frames, line, code.frames, row->line);
	TABLE_COLUMN(e, out->frames, kind, code.frames, row->kind);
	TABLE_COLUMN(e, out->frames, flags, code.frames, row->flags);
	TABLE_COLUMN(e, out->frames, entry_distance, code.frames, row->entry_distance);

	CREATE(e, out->stacks, stacks);
	TABLE_COLUMN(e, out->stacks, parent_distance, code.stacks, i + 1 - row->parent);
	TABLE_COLUMN(e, out->stacks, frame_delta, code.stacks,
		     (int32_t)(row->frame - before->frame));
}

static void encode_tasks(struct encoder *e, Perfsnap__Snapshot *out)
{
	CREATE(e, out->processes, processes);
	TABLE_COLUMN(e, out->processes, pid, profile->processes, row->pid);
	TABLE_COLUMN(e, out->processes, parent_pid, profile->processes, row->parent_pid);
	TABLE_COLUMN(e, out->processes, name, profile->processes, row->name);
	TABLE_COLUMN(e, out->processes, labels, profile->processes, row->labels);
	TABLE_COLUMN(e, out->processes, ancestors, profile->processes, row->ancestors);

	CREATE(e, out->threads, threads);
	TABLE_COLUMN(e, out->threads, process, profile->threads, row->process);
	TABLE_COLUMN(e, out->threads, tid, profile->threads, row->tid);
	TABLE_COLUMN(e, out->threads, name, profile->threads, row->name);
}

static int compare_samples(const void *left, const void *right)
{
	const struct profile_sample *a = *(const struct profile_sample *const *)left;
	const struct profile_sample *b = *(const struct profile_sample *const *)right;
	if (a->event != b->event)
		return COMPARE(a->event, b->event);
	if (a->thread != b->thread)
		return COMPARE(a->thread, b->thread);
	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a, b);
}

const struct profile_sample **snapshot_sample_order(const struct profile *profile)
{
	const struct profile_sample **order =
		mem_zeroed(profile->samples.count + 1, sizeof(*order));
	bool sorted = true;
	for (size_t i = 0; i < profile->samples.count; i++) {
		order[i] = &profile->samples.items[i];
		sorted = sorted && (!i || compare_samples(&order[i - 1], &order[i]) < 0);
	}
	if (!sorted)
		qsort(order, profile->samples.count, sizeof(*order), compare_samples);
	return order;
}

static void encode_samples(struct encoder *e, Perfsnap__Event *out,
			   const struct profile_sample **samples, size_t count)
{
	COLUMN(e, out, stack, samples, count, e->code.stack_ids[(*row)->stack]);
	COLUMN(e, out, thread_delta, samples, count,
	       (int32_t)((*row)->thread - (i ? (*before)->thread : 0)));
	COLUMN(e, out, ticks_delta, samples, count,
	       ticks(e, (*row)->time) - (i ? ticks(e, (*before)->time) : 0));
	COLUMN(e, out, weight, samples, count, (*row)->weight);
	COLUMN(e, out, count, samples, count, (*row)->count);
	COLUMN(e, out, labels, samples, count, (*row)->labels);
	DROP_DEFAULT(out, ticks_delta, 0);
	DROP_DEFAULT(out, weight, out->period);
	DROP_DEFAULT(out, count, 1);
	DROP_DEFAULT(out, labels, 0);
}

static void encode_events(struct encoder *e, Perfsnap__Snapshot *out)
{
	const struct profile *profile = e->profile;
	SCOPED(mem_release) const struct profile_sample **sorted = snapshot_sample_order(profile);
	out->n_events = profile->events.count;
	ALLOCATE(e, out->events, out->n_events);
	for (size_t i = 0, first = 0, end = 0; i < out->n_events; i++, first = end) {
		CREATE(e, out->events[i], event);
		out->events[i]->name = profile->events.items[i].name;
		out->events[i]->unit = profile->events.items[i].unit;
		out->events[i]->period = profile->events.items[i].period;
		while (end < profile->samples.count && sorted[end]->event == i)
			end++;
		encode_samples(e, out->events[i], sorted + first, end - first);
	}
}

static Perfsnap__Series *encode_series(struct encoder *e, const struct profile_series *series)
{
	Perfsnap__Series *out;
	CREATE(e, out, series);
	out->name = series->name;
	out->unit = series->unit;
	out->labels = series->labels;
	out->cumulative = series->cumulative;
	COLUMN(e, out, ticks_delta, series->points.items, series->points.count,
	       ticks(e, row->time) - (i ? ticks(e, before->time) : 0));
	COLUMN(e, out, value, series->points.items, series->points.count, row->value);
	return out;
}

static Perfsnap__Span *encode_span(struct encoder *e, const struct profile_span *span)
{
	Perfsnap__Span *out;
	CREATE(e, out, span);
	out->name = span->name;
	out->labels = span->labels;
	out->start_unix_ns = span->start;
	out->end_unix_ns = span->end;
	return out;
}

static Perfsnap__Loss *encode_loss(struct encoder *e, const struct profile_loss *loss)
{
	Perfsnap__Loss *out;
	CREATE(e, out, loss);
	out->name = loss->name;
	out->count = loss->count;
	return out;
}

static void encode_message(struct encoder *e, struct buf *plain)
{
	const struct profile *profile = e->profile;
	Perfsnap__Snapshot out = PERFSNAP__SNAPSHOT__INIT;
	out.version = SNAPSHOT_VERSION;
	out.id = (ProtobufCBinaryData){ sizeof(profile->id), (uint8_t *)profile->id };
	out.kind = (Perfsnap__Snapshot__Kind)profile->kind;
	out.start_unix_ns = profile->start;
	out.end_unix_ns = profile->end;
	out.tick_ns = MILLISECOND;
	out.labels = profile->labels;
	out.attributes = profile->attributes;
	out.name = profile->name;
	out.reason = profile->reason;
	TABLE_COLUMN(e, &out, strings, profile->strings.entries,
		     ((ProtobufCBinaryData){ row->size, (uint8_t *)row->data }));
	CREATE(e, out.label_sets, label_sets);
	encode_label_sets(e, out.label_sets);
	encode_code(e, &out);
	encode_tasks(e, &out);
	encode_events(e, &out);
	COLUMN(e, &out, series, profile->series.items, profile->series.count,
	       encode_series(e, row));
	COLUMN(e, &out, spans, profile->spans.items, profile->spans.count, encode_span(e, row));
	COLUMN(e, &out, gaps, profile->gaps.items, profile->gaps.count, encode_span(e, row));
	COLUMN(e, &out, losses, profile->losses.items, profile->losses.count, encode_loss(e, row));
	out.n_notices = profile->notices.count;
	out.notices = profile->notices.items;
	plain->size = perfsnap__snapshot__pack(
		&out, buf_reserve(plain, perfsnap__snapshot__get_packed_size(&out)));
}

static bool too_large(size_t size, size_t limit, struct error *err)
{
	return error_set(err, EFBIG, "a snapshot of %s is larger than the limit of %s",
			 units_size((int64_t)size).text, units_size((int64_t)limit).text);
}

bool snapshot_encode(const struct profile *profile, struct buf *out, struct error *err)
{
	SCOPED(buf_deinit) struct buf plain = { 0 };
	struct encoder e = { profile };
	ordered_code_init(&e.code, profile);
	encode_message(&e, &plain);
	ordered_code_deinit(&e.code);
	arena_deinit(&e.arena);
	if (plain.size > SNAPSHOT_MAX_PLAIN_BYTES)
		return too_large(plain.size, SNAPSHOT_MAX_PLAIN_BYTES, err);

	size_t before = out->size;
	uint32_t version = htole32(SNAPSHOT_VERSION);
	buf_append(out, SNAPSHOT_SIGNATURE, SNAPSHOT_SIGNATURE_BYTES);
	buf_append(out, &version, sizeof(version));
	zstd_squeeze_snapshot(&plain, out);
	size_t size = out->size - before;
	if (size <= SNAPSHOT_MAX_BYTES)
		return true;
	out->size = before;
	return too_large(size, SNAPSHOT_MAX_BYTES, err);
}
