#include "tools/collector/store/bare.h"

#include "base/log.h"
#include "profile/copier.h"
#include "profile/snapshot.h"
#include "tools/collector/store/packing.h"
#include "tools/collector/store/sum_list.h"

static void copy_spans(struct copier *copier, const profile_span_list *from, profile_span_list *to)
{
	vec_each(span, from)
		vec_push(to, (struct profile_span){ copier_string(copier, span->name),
						    copier_label_set(copier, span->labels),
						    span->start, span->end });
}

// Rows that differ are copied in their order, so processes, threads and events keep their ids.
static void copy_tables(struct copier *copier)
{
	const struct profile *from = copier->from;
	struct profile *to = copier->to;
	vec_each(row, &from->processes) {
		struct profile_process process = *row;
		process.name = copier_string(copier, row->name);
		process.labels = copier_label_set(copier, row->labels);
		process.ancestors = copier_string(copier, row->ancestors);
		profile_process(to, process);
	}
	vec_each(row, &from->threads)
		profile_thread(to, (struct profile_thread){ row->process, row->tid,
							    copier_string(copier, row->name) });
	vec_each(event, &from->events)
		profile_event(to, profile_text(from, event->name), profile_text(from, event->unit),
			      event->period);
	vec_each(series, &from->series) {
		struct profile_series *copy = profile_series(
			to, profile_text(from, series->name), profile_text(from, series->unit),
			copier_label_set(copier, series->labels), series->cumulative);
		vec_each(point, &series->points)
			vec_push(&copy->points, *point);
	}
	copy_spans(copier, &from->spans, &to->spans);
	copy_spans(copier, &from->gaps, &to->gaps);
	vec_each(loss, &from->losses)
		profile_add_loss(to, profile_text(from, loss->name), loss->count);
	vec_each(notice, &from->notices)
		profile_add_notice(to, profile_text(from, *notice));
}

// The distinct numbers in order, and then each sample's place among them, both as differences.
static void pack_stacks(sum_list *stacks, struct buf *out)
{
	SCOPED(buf_deinit) struct buf distinct = { 0 }, chosen = { 0 };
	SCOPED(mem_release) uint32_t *places = mem_zeroed(stacks->count + 1, sizeof(*places));
	sum_list_sort(stacks, UINT64_MAX);
	uint64_t last = 0;
	uint32_t place = 0;
	vec_each(stack, stacks) {
		if (stack->key != last) {
			pack_number(&distinct, stack->key - last);
			last = stack->key;
			place++;
		}
		places[stack->count] = place;
	}
	for (size_t i = 0; i < stacks->count; i++)
		pack_signed(&chosen, (int64_t)places[i] - (i ? places[i - 1] : 0));
	pack_compressed(out, &distinct);
	pack_compressed(out, &chosen);
}

bool bare_pack(const struct profile *snapshot, const uint32_t *numbers, struct buf *out,
	       struct error *err)
{
	SCOPED(profile_release) struct profile *bare = profile_create();
	SCOPED(copier_deinit) struct copier copier = copier_over(snapshot, bare, false);
	memcpy(bare->id, snapshot->id, sizeof(bare->id));
	bare->start = snapshot->start;
	bare->end = snapshot->end;
	bare->labels = copier_label_set(&copier, snapshot->labels);
	bare->attributes = copier_label_set(&copier, snapshot->attributes);
	bare->name = copier_string(&copier, snapshot->name);
	bare->reason = copier_string(&copier, snapshot->reason);
	copy_tables(&copier);

	size_t count = snapshot->samples.count;
	SCOPED(mem_release) const struct profile_sample **order = snapshot_sample_order(snapshot);
	sum_list stacks = { 0 };
	vec_reserve(&stacks, count);
	vec_reserve(&bare->samples, count);
	for (size_t i = 0; i < count; i++) {
		struct profile_sample sample = *order[i];
		vec_push(&stacks, (struct sum){ numbers[sample.stack], i });
		sample.stack = 0;
		sample.labels = copier_label_set(&copier, sample.labels);
		vec_push(&bare->samples, sample);
	}
	pack_number(out, PACK_VERSION);
	bool ok = pack_profile(out, bare, err);
	pack_stacks(&stacks, out);
	vec_free(&stacks);
	return ok;
}

static bool unpack_stacks(struct cursor *in, struct profile *bare, uint32_t *highest,
			  struct error *err)
{
	SCOPED(buf_deinit) struct buf plain = { 0 };
	if (!unpack_compressed(in, &plain, err))
		return false;
	SCOPED(mem_release) uint32_t *numbers = mem_zeroed(plain.size + 1, sizeof(*numbers));
	struct cursor column = cursor_over(plain.data, plain.size);
	size_t count = 1;
	for (*highest = 0; cursor_left(&column); count++) {
		numbers[count] = numbers[count - 1] + (uint32_t)unpack_number(&column);
		*highest = MAX(*highest, numbers[count]);
	}
	if (!unpack_compressed(in, &plain, err))
		return false;
	column = cursor_over(plain.data, plain.size);
	uint64_t place = 0;
	vec_each(sample, &bare->samples) {
		place += (uint64_t)unpack_signed(&column);
		if (place >= count || column.overrun)
			return unpack_damaged(err);
		sample->stack = numbers[place];
	}
	return true;
}

struct profile *bare_unpack(const void *data, size_t size, uint32_t *highest, struct error *err)
{
	struct cursor in = cursor_over(data, size);
	struct profile *bare = unpack_version(&in, err) ? unpack_profile(&in, err) : NULL;
	if (!bare || !highest || unpack_stacks(&in, bare, highest, err))
		return bare;
	profile_destroy(bare);
	return NULL;
}

struct profile *bare_stand_in(const struct store_entry *entry, const char *why)
{
	log_every(MINUTE, LOG_LEVEL_WARNING, "a stored snapshot of %s cannot be read: %s",
		  entry->host, why);
	struct profile *profile = profile_create();
	profile->start = entry->start;
	profile->end = entry->end;
	profile->labels = profile_label_with(profile, 0, "host", entry->host);
	profile_add_loss(profile, "unreadable_snapshots", 1);
	return profile;
}

struct profile *bare_read(const struct engine_snapshot *row, uint32_t *highest)
{
	struct error err;
	struct profile *bare = bare_unpack(row->data, row->size, highest, &err);
	if (!bare && highest)
		*highest = 0;
	return bare ? bare : bare_stand_in(&row->entry, err.text);
}

struct sieve {
	bare_visitor *visit;
	void *context;
	int64_t start;
	struct strtab ids; // Of the rows with that start.
};

static bool sift(void *context, const struct engine_snapshot *row, struct error *err)
{
	struct sieve *sieve = context;
	if (row->entry.start != sieve->start)
		strtab_deinit(&sieve->ids);
	sieve->start = row->entry.start;
	size_t known = sieve->ids.entries.count;
	bool repeat = strtab_add(&sieve->ids, row->entry.id, PROFILE_ID_BYTES) < known;
	return sieve->visit(sieve->context, row, repeat, err);
}

bool bare_scan(struct engine *engine, const struct engine_scan *scan, bare_visitor *visit,
	       void *context, struct error *err)
{
	struct sieve sieve = { visit, context };
	bool ok = engine->ops->scan(engine, scan, sift, &sieve, err);
	strtab_deinit(&sieve.ids);
	return ok;
}
