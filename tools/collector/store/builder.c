#include "tools/collector/store/builder.h"

#include <errno.h>

#include "profile/copier.h"
#include "profile/stretches.h"
#include "profile/view.h"
#include "profile/waiting.h"
#include "tools/collector/store/bare.h"
#include "tools/collector/store/groups.h"
#include "tools/collector/store/summary.h"

#define MAX_NOTICES 64
#define LEAST_TO_COMBINE (256 * KIB) // Entries.
#define CUT_COST 64 // Of `memory`, for each time that a wait is cut at a step. It bounds the work.

struct counter {
	struct profile_series model;
	summary_list steps;
};

struct builder {
	int tier;
	struct engine_tally bucket;
	size_t memory;
	bool failed;
	struct error err;
	int64_t digests[2], received; // Of what has been added, for each part.

	struct merge *merge; // It has all but the samples and series.
	VEC(int64_t) dictionaries;
	struct groups sections; // Their variety is a position in `dictionaries`.
	sum_list entries; // By section and stack.
	size_t combined; // How many there were when they were last combined.
	struct groups lines;
	sum_list cells; // By line and step.
	struct map cell_places;
	size_t cuts;
	VEC(struct counter) counters;
	struct map counter_places;
	size_t summaries;
	stretch_list windows;

	// Of what is being added.
	uint32_t dictionary;
	struct rollup *rollup;

	struct buf outline, stacks;
};

struct builder *builder_create(int tier, const struct engine_tally *bucket, size_t memory)
{
	struct builder *b = mem_zeroed(1, sizeof(*b));
	*b = (struct builder){ tier, *bucket, memory, .received = INT64_MAX,
			       .merge = merge_create(&(struct view){ .drop_series = true }) };
	return b;
}

void builder_destroy(struct builder *b)
{
	if (!b)
		return;
	merge_destroy(b->merge);
	vec_free(&b->dictionaries);
	groups_deinit(&b->sections);
	vec_free(&b->entries);
	groups_deinit(&b->lines);
	vec_free(&b->cells);
	map_deinit(&b->cell_places);
	vec_each(counter, &b->counters)
		vec_free(&counter->steps);
	vec_free(&b->counters);
	map_deinit(&b->counter_places);
	vec_free(&b->windows);
	buf_deinit(&b->outline);
	buf_deinit(&b->stacks);
	free(b);
}

static void give_up(struct builder *b)
{
	b->failed = true;
	error_format(&b->err, EFBIG, "its rollup would be too large");
}

static uint32_t dictionary_place(struct builder *b, int64_t id)
{
	uint32_t at = 0;
	while (at < b->dictionaries.count && b->dictionaries.items[at] != id)
		at++;
	if (at == b->dictionaries.count)
		vec_push(&b->dictionaries, id);
	return at;
}

static void add_cell(struct builder *b, uint32_t line, int64_t time, uint64_t count, int64_t weight)
{
	// Only a time before 1970 can be earlier than its bucket, and no query can ask for one.
	if (time < b->bucket.start)
		return;
	uint64_t step = (uint64_t)((time - b->bucket.start) / rollup_step(b->tier));
	if (step > UINT32_MAX || b->cells.count > b->memory / 256) {
		give_up(b);
		return;
	}
	uint64_t key = (uint64_t)line << 32 | step;
	if (!b->cells.count || b->cells.items[b->cells.count - 1].key != key) {
		size_t place = map_get(&b->cell_places, key);
		if (place) {
			sum_add(&b->cells.items[place - 1], count, weight);
			return;
		}
		vec_push(&b->cells, (struct sum){ key });
		map_put(&b->cell_places, key, b->cells.count);
	}
	sum_add(&b->cells.items[b->cells.count - 1], count, weight);
}

static void take_steps(void *context, const struct merge_taken *taken)
{
	struct builder *b = context;
	uint32_t line = groups_find(&b->lines, &taken->sample, 0, 0);
	int64_t step = rollup_step(b->tier);
	for (const struct profile_sample *one = taken->run; one < taken->run + taken->run_count;
	     one++) {
		int64_t end = taken->is_wait ? wait_end(one) : one->time;
		if (end == one->time)
			add_cell(b, line, end, taken->is_wait ? 0 : one->count, one->weight);
		for (int64_t at = MAX(one->time, 0), next; at < end && !b->failed; at = next) {
			next = at + MIN(end - at, step - at % step);
			add_cell(b, line, at, 0, wait_part(one, at, next).weight);
			if (next < end && ++b->cuts > b->memory / CUT_COST)
				give_up(b);
		}
	}
}

static void take_samples(void *context, const struct merge_taken *taken)
{
	struct builder *b = context;
	uint64_t section = groups_find(&b->sections, &taken->sample, b->dictionary, taken->period);
	for (const struct profile_sample *one = taken->run; one < taken->run + taken->run_count;
	     one++) {
		if (one->time < b->bucket.start)
			give_up(b);
		vec_push(&b->entries, (struct sum){ section << 32 | one->stack,
						    taken->goes_on ? 0 : one->count, one->weight });
	}
	take_steps(b, taken);
}

static void take_section(void *context, const struct merge_taken *taken)
{
	struct builder *b = context;
	struct rollup_section from = b->rollup->sections.items[taken->sample.stack];
	uint64_t section = groups_find(&b->sections, &taken->sample,
				       dictionary_place(b, from.dictionary), from.period);
	for (struct sum entry = { 0 }; rollup_next(&from, &entry);)
		vec_push(&b->entries,
			 (struct sum){ section << 32 | entry.key, entry.count, entry.weight });
}

static void add_series(struct builder *b, const struct profile *from)
{
	SCOPED(copier_deinit)
	struct copier copier = copier_over(from, merge_target(b->merge), false);
	for (size_t i = 0; i < from->series.count; i += summary_width(from, i)) {
		const struct profile_series *series = &from->series.items[i];
		struct profile_series model = { copier_string(&copier, series->name),
						copier_string(&copier, series->unit),
						copier_label_set(&copier, series->labels),
						series->cumulative };
		uint64_t key = (uint64_t)model.name << 32 | model.labels;
		if (!map_get(&b->counter_places, key)) {
			vec_push(&b->counters, (struct counter){ model });
			map_put(&b->counter_places, key, b->counters.count);
		}
		summary_list *steps =
			&b->counters.items[map_get(&b->counter_places, key) - 1].steps;
		b->summaries -= steps->count;
		summary_add_series(steps, rollup_step(b->tier), from, i);
		b->summaries += steps->count;
	}
}

static void add(struct builder *b, const struct profile *from, merge_taker *take, bool summed)
{
	struct merge_link link = { .take = take,
				   .context = b,
				   .keep = (const char *[]){ COPIER_MOST_LABELS, NULL },
				   .summed = summed };
	b->failed |= !merge_add_linked(b->merge, from, &link, &b->err);
	if (from->series.count)
		add_series(b, from);
	if (b->entries.count > MAX(2 * b->combined, LEAST_TO_COMBINE)) {
		sum_list_combine(&b->entries);
		b->combined = b->entries.count;
	}
	size_t bytes = merge_bytes(b->merge) + 2 * b->combined * sizeof(struct sum) +
		       groups_bytes(&b->sections) + b->summaries * 2 * sizeof(struct summary);
	if (bytes > b->memory)
		give_up(b);
}

void builder_add_snapshot(struct builder *b, const struct engine_snapshot *row, bool repeat)
{
	b->digests[ENGINE_OUTLINE] = b->digests[ENGINE_STACKS] += row->mark;
	b->received = MIN(b->received, row->entry.received);
	if (repeat || b->failed)
		return;
	// A rollup without it would go on matching its tally once the row can be read again.
	SCOPED(profile_release)
	struct profile *bare = bare_unpack(row->data, row->size, &(uint32_t){ 0 }, &b->err);
	if (!bare) {
		b->failed = true;
		b->err.code = row->size ? EBADMSG : EAGAIN;
		return;
	}
	b->dictionary = dictionary_place(b, row->dictionary);
	vec_push(&b->windows, (struct stretch){ bare->start, bare->end });
	add(b, bare, take_samples, false);
}

// Takes the windows from an outline, and leaves the rest of its description to the other part.
static void take_windows(struct builder *b, struct profile *outline)
{
	int64_t from = outline->start;
	vec_each(gap, &outline->gaps) {
		if (gap->name)
			continue;
		vec_push(&b->windows, (struct stretch){ from, gap->start });
		from = gap->end;
	}
	vec_push(&b->windows, (struct stretch){ from, outline->end });
	outline->gaps.count = outline->spans.count = outline->losses.count = 0;
}

void builder_add_rollup(struct builder *b, const struct engine_rollup *row, enum engine_part part)
{
	b->digests[part] += row->digest;
	SCOPED(rollup_deinit) struct rollup rollup = { 0 };
	if (b->failed || (b->failed = !rollup_init(&rollup, row, part, &b->err)))
		return;
	b->received = MIN(b->received, rollup.received);
	b->rollup = &rollup;
	if (part == ENGINE_OUTLINE)
		take_windows(b, rollup.profile);
	add(b, rollup.profile, part == ENGINE_OUTLINE ? take_steps : take_section, true);
	b->rollup = NULL;
}

static bool pack_stacks(struct builder *b, struct profile *profile, struct error *err)
{
	SCOPED(buf_deinit) struct buf plain = { 0 };
	sum_list_combine(&b->entries);
	const struct sum *entries = b->entries.items;
	for (size_t first = 0, end = 0; first < b->entries.count; first = end) {
		uint32_t section = (uint32_t)(entries[first].key >> 32);
		while (end < b->entries.count && entries[end].key >> 32 == section)
			end++;
		const struct sample_key *key = &b->sections.keys.items[section];
		rollup_pack_section(&plain, b->dictionaries.items[key->stack],
				    b->sections.periods.items[section], entries + first,
				    end - first);
		struct profile_sample sample = groups_sample(&b->sections, section);
		sample.time = b->bucket.start;
		sample.weight = (int64_t)profile->samples.count;
		sample.count = !key->negative;
		vec_push(&profile->samples, sample);
	}
	return rollup_pack(&b->stacks, profile, b->bucket.start, b->received, &plain, err);
}

static bool pack_outline(struct builder *b, struct profile *profile, struct error *err)
{
	int64_t step = rollup_step(b->tier);
	profile->samples.count = 0;
	vec_each(cell, &b->cells) {
		struct profile_sample sample =
			groups_sample(&b->lines, (uint32_t)(cell->key >> 32));
		if (__builtin_mul_overflow((uint32_t)cell->key, step, &sample.time) ||
		    __builtin_add_overflow(sample.time, b->bucket.start, &sample.time))
			continue;
		sample.count = cell->count;
		sample.weight = cell->weight;
		vec_push(&profile->samples, sample);
	}
	vec_each(counter, &b->counters) {
		summary_settle(&counter->steps, step);
		summary_write(&counter->steps, &counter->model, b->bucket.start, profile);
	}
	stretches_unite(&b->windows);
	int64_t reached = profile->start;
	vec_each(window, &b->windows) {
		if (window->start > reached)
			vec_push(&profile->gaps,
				 (struct profile_span){ .start = reached, .end = window->start });
		reached = MAX(reached, window->end);
	}
	return rollup_pack(&b->outline, profile, b->bucket.start, b->received, NULL, err);
}

bool builder_finish(struct builder *b, struct engine_rollup *row, struct error *err)
{
	if (b->digests[ENGINE_OUTLINE] != b->bucket.digest ||
	    b->digests[ENGINE_STACKS] != b->bucket.digest)
		return error_set(err, EAGAIN, "its snapshots have changed");
	if (b->failed) {
		*err = b->err;
		return false;
	}
	struct profile *profile = merge_target(b->merge);
	profile->notices.count = MIN(profile->notices.count, MAX_NOTICES);
	if (!pack_stacks(b, profile, err) || !pack_outline(b, profile, err))
		return false;
	*row = (struct engine_rollup){ b->tier,		 b->bucket.source, b->bucket.start,
				       b->bucket.digest, b->received,	   b->outline.data,
				       b->stacks.data,	 b->outline.size,  b->stacks.size };
	// Totals that no snapshot may have would make it unreadable.
	SCOPED(rollup_deinit) struct rollup trial = { 0 };
	return rollup_init(&trial, row, ENGINE_OUTLINE, err);
}
