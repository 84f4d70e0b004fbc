// Which groups are the heaviest is known only at the end. So every group gets its steps while they
// fit a budget; past that, the range is read again for the heaviest alone.
#include "tools/collector/views/tally.h"

#include <errno.h>

#include "tools/collector/views/outlines.h"

#define MOST_STEP_BYTES (64 * MIB)
#define MAX_LIMIT 1000
#define MAX_CELLS 1000000 // The limit times the number of steps.

const char *const tally_wait_kinds[TALLY_PARTS] = {
	[TALLY_SLEEP] = WAIT_SLEEP,
	[TALLY_UNINTERRUPTIBLE] = WAIT_UNINTERRUPTIBLE,
	[TALLY_RUN_QUEUE] = WAIT_RUN_QUEUE,
	[TALLY_THROTTLED] = WAIT_THROTTLED,
};

// The samples of one group that have one event and, if they are waits, one kind.
struct tally_row {
	uint32_t group, event;
	enum tally_part part; // TALLY_RUNNING, or the kind.
	uint32_t next; // As tally_group.row.
	int64_t total;
	step_change *changes; // NULL unless the group is timed.
};

// All that decides where a sample of one outline goes, and the answer.
struct origin {
	uint32_t event, thread, labels;
};

struct place {
	uint32_t row, details;
};

struct reading {
	struct tally *tally;
	const struct query *query;
	bool timing_new_groups;

	// Of the current outline.
	const struct profile *outline;
	uint32_t events[PROFILE_MAX_EVENTS], waits;
	VEC(struct origin) origins;
	struct intern_index index;
	VEC(struct place) places;
	struct buf text;
};

// Interns the values of `keys`, with a NUL after each.
static uint32_t values_of(struct reading *r, const struct profile_sample *sample,
			  const char *const *keys, struct strtab *table)
{
	const struct profile *outline = r->outline;
	bool settled = false;
	r->text.size = 0;
	for (const char *const *key = keys; key && *key; key++) {
		char scratch[16];
		const char *value = selector_sample_label(outline, sample->thread, sample->labels,
							  *key, scratch);
		if (!value && strcmp(*key, "event") == 0)
			value = profile_text(outline, outline->events.items[sample->event].name);
		value = value && !settled ? value : "";
		settled = settled || (*value && r->tally->first_found);
		buf_append(&r->text, value, strlen(value) + 1);
	}
	return strtab_add(table, buf_text(&r->text), r->text.size);
}

static enum tally_part part_of(const struct reading *r, const struct profile_sample *sample)
{
	if (sample->event != r->waits)
		return TALLY_RUNNING;
	const char *kind = profile_label_value(r->outline, sample->labels, WAIT_KIND);
	for (int part = TALLY_SLEEP; kind && r->tally->of_threads && part < TALLY_PARTS; part++)
		if (strcmp(kind, tally_wait_kinds[part]) == 0)
			return (enum tally_part)part;
	return TALLY_SLEEP;
}

static step_change *new_steps(struct tally *tally)
{
	tally->step_bytes += steps_row_bytes(&tally->steps);
	return mem_zeroed(1, steps_row_bytes(&tally->steps));
}

static struct place place_of(struct reading *r, const struct profile_sample *sample)
{
	struct tally *t = r->tally;
	uint32_t id = values_of(r, sample, t->keys, &t->values), event = r->events[sample->event];
	if (t->step_bytes > MIN(MOST_STEP_BYTES, (size_t)r->query->collector->query_memory / 4))
		r->timing_new_groups = false;
	if (id == t->groups.count)
		vec_push(&t->groups,
			 (struct tally_group){ .values = id, .timed = r->timing_new_groups });
	while (t->everything.count <= event)
		vec_push(&t->everything, NULL);
	if (t->steps.count && !t->everything.items[event])
		t->everything.items[event] = new_steps(t);

	enum tally_part part = part_of(r, sample);
	uint64_t key = (uint64_t)id << 32 | (event * TALLY_PARTS + part);
	uint32_t row = (uint32_t)map_get(&t->row_ids, key);
	if (!row) {
		struct tally_group *group = &t->groups.items[id];
		vec_push(&t->rows,
			 (struct tally_row){ id, event, part, group->row,
					     .changes = group->timed ? new_steps(t) : NULL });
		group->row = row = (uint32_t)t->rows.count;
		map_put(&t->row_ids, key, row);
	}
	return (struct place){ row - 1, values_of(r, sample, t->details, &t->detail_values) };
}

static void add_sample(struct reading *r, const struct profile_sample *sample, struct place place)
{
	struct tally *t = r->tally;
	struct tally_row *row = &t->rows.items[place.row];
	struct tally_group *group = &t->groups.items[row->group];
	if (sample->time >= group->latest) {
		group->latest = sample->time;
		group->details = place.details;
	}
	total_add(&row->total, sample->weight);
	if (!t->steps.count)
		return;
	int64_t end = sample->event == r->waits ? wait_end(sample) : sample->time;
	steps_add(&t->steps, t->everything.items[row->event], sample->time, end, sample->weight);
	if (row->changes)
		steps_add(&t->steps, row->changes, sample->time, end, sample->weight);
}

static size_t tally_bytes(const struct tally *t)
{
	return gist_bytes(&t->summary) + vec_bytes(&t->groups) + strtab_bytes(&t->values) +
	       strtab_bytes(&t->detail_values) + vec_bytes(&t->rows) + map_bytes(&t->row_ids) +
	       t->step_bytes;
}

static bool add_outline(void *context, struct profile *outline, struct error *err)
{
	struct reading *r = context;
	struct tally *t = r->tally;
	if (!gist_add(&t->summary, outline, r->events, err) ||
	    (t->visit && !t->visit(t->context, outline, err)))
		return false;
	r->outline = outline;
	r->waits = wait_event(outline);
	r->origins.count = r->places.count = 0;
	intern_index_deinit(&r->index);
	size_t checked = tally_bytes(t);
	vec_each(sample, &outline->samples) {
		struct origin origin = { sample->event, sample->thread, sample->labels };
		uint32_t at = intern_item(&r->index, &r->origins, origin);
		if (at == r->places.count) {
			vec_push(&r->places, place_of(r, sample));
			// A few long values can be combined into very many groups.
			size_t bytes = tally_bytes(t);
			if (bytes > checked + MIB && !query_check(r->query, checked = bytes, err))
				return false;
		}
		add_sample(r, sample, r->places.items[at]);
	}
	return query_check(r->query, tally_bytes(t), err);
}

static bool is_in(const struct tally *tally, const struct tally_row *row, enum tally_part part)
{
	bool shown = tally->summary.measure.shown[row->event];
	return part == TALLY_SHOWN ? shown : part == row->part && (shown || part != TALLY_RUNNING);
}

// The first part of a group's rank. Where that is equal, the longer sleep comes first.
static int64_t rank_of(const struct tally *tally, const struct tally_group *group)
{
	int64_t rank = group->totals[tally->of_threads ? TALLY_RUNNING : TALLY_SHOWN];
	for (int part = TALLY_UNINTERRUPTIBLE; tally->of_threads && part < TALLY_PARTS; part++)
		total_add(&rank, group->totals[part]);
	return rank;
}

static bool has_anything(const struct tally *tally, const struct tally_group *group)
{
	return rank_of(tally, group) || (tally->of_threads && group->totals[TALLY_SLEEP]);
}

static int compare_groups(const void *left, const void *right, void *context)
{
	const struct tally *t = context;
	const struct tally_group *a = left, *b = right;
	int order = COMPARE(has_anything(t, b), has_anything(t, a));
	order = order ? order : COMPARE(rank_of(t, b), rank_of(t, a));
	if (!order && t->of_threads)
		order = COMPARE(b->totals[TALLY_SLEEP], a->totals[TALLY_SLEEP]);
	const struct interned *x = &t->values.entries.items[a->values];
	const struct interned *y = &t->values.entries.items[b->values];
	return order ? order : memcmp(x->data, y->data, MIN(x->size, y->size));
}

static void rank_groups(struct tally *t)
{
	vec_each(row, &t->rows)
		for (int part = 0; part < TALLY_PARTS; part++)
			if (is_in(t, row, (enum tally_part)part))
				total_add(&t->groups.items[row->group].totals[part], row->total);
	if (t->groups.count)
		qsort_r(t->groups.items, t->groups.count, sizeof(*t->groups.items), compare_groups,
			t);
	t->found = 0;
	vec_each(group, &t->groups)
		t->found += has_anything(t, group);
	t->listed = MIN(t->found, t->limit);
}

static bool read_range(struct tally *t, const struct query *query, bool timing_new_groups,
		       struct error *err)
{
	struct reading r = { t, query, timing_new_groups };
	bool ok = outlines_scan(query, add_outline, &r, err) &&
		  gist_conclude(&t->summary, t->event, err);
	vec_free(&r.origins);
	intern_index_deinit(&r.index);
	vec_free(&r.places);
	buf_deinit(&r.text);
	if (ok)
		rank_groups(t);
	return ok;
}

static void forget_samples(struct tally *t)
{
	gist_deinit(&t->summary);
	vec_each(row, &t->rows)
		free(row->changes);
	vec_free(&t->rows);
	map_deinit(&t->row_ids);
	vec_each(changes, &t->everything)
		free(*changes);
	vec_free(&t->everything);
	t->step_bytes = 0;
}

static bool read_again(struct tally *t, const struct query *query, struct error *err)
{
	forget_samples(t);
	SCOPED(mem_release) bool *wanted = mem_zeroed(t->groups.count, sizeof(*wanted));
	for (size_t i = 0; i < t->listed; i++)
		wanted[t->groups.items[i].values] = true;
	for (uint32_t id = 0; id < t->groups.count; id++)
		t->groups.items[id] = (struct tally_group){ .values = id, .timed = wanted[id] };
	if (!read_range(t, query, false, err))
		return false;
	// Uploads since the first reading can have changed the order. Such a group is in the rest.
	size_t kept = 0;
	for (size_t i = 0; i < t->found; i++) {
		struct tally_group group = t->groups.items[i];
		if (!group.timed)
			continue;
		t->groups.items[i] = t->groups.items[kept];
		t->groups.items[kept++] = group;
	}
	t->listed = kept;
	return true;
}

bool tally_take_size(struct tally *tally, struct query *query, size_t usual_steps,
		     int64_t usual_limit, struct error *err)
{
	int64_t limit = usual_limit;
	if (!query_count(query, "limit", MAX_LIMIT, &limit, err) ||
	    !steps_of_query(query, usual_steps, &tally->steps, err))
		return false;
	tally->limit = (size_t)limit;
	return tally->limit * tally->steps.count <= MAX_CELLS ||
	       error_set(err, EINVAL,
			 "%zu rows of %zu steps are more than %d in all; lower the limit, or "
			 "lengthen the step",
			 tally->limit, tally->steps.count, MAX_CELLS);
}

bool tally_run(struct tally *tally, const struct query *query, struct error *err)
{
	SCOPED(buf_deinit) struct buf keep = { 0 };
	bool listable = !tally->details && !tally->of_threads;
	for (const char *const *key = tally->keys; key && *key; key++) {
		listable = listable && !strchr(*key, ',');
		buf_printf(&keep, "%s%s", keep.size ? "," : "", *key);
	}
	struct query own = *query;
	own.keep = listable ? buf_text(&keep) : NULL;
	own.step = tally->steps.count ? tally->steps.step : OUTLINES_ANY_STEP;
	own.view.drop_series = !tally->visit;
	if (!read_range(tally, &own, tally->steps.count && tally->limit, err))
		return false;
	for (size_t i = 0; tally->steps.count && i < tally->listed; i++)
		if (!tally->groups.items[i].timed)
			return read_again(tally, &own, err);
	return true;
}

void tally_deinit(struct tally *tally)
{
	forget_samples(tally);
	vec_free(&tally->groups);
	strtab_deinit(&tally->values);
	strtab_deinit(&tally->detail_values);
}

static const char *nth_value(const char *values, size_t at)
{
	while (at--)
		values += strlen(values) + 1;
	return values;
}

const char *tally_value(const struct tally *tally, const struct tally_group *group, size_t key)
{
	return nth_value(strtab_text(&tally->values, group->values), key);
}

const char *tally_detail(const struct tally *tally, const struct tally_group *group, size_t key)
{
	return nth_value(strtab_text(&tally->detail_values, group->details), key);
}

static void add_changes(const struct tally *tally, step_change *sum, const step_change *changes,
			int sign)
{
	for (size_t i = 0; changes && i < tally->steps.count; i++)
		sum[i] += sign * changes[i];
}

static void add_group(const struct tally *tally, step_change *sum, const struct tally_group *group,
		      enum tally_part part, int sign)
{
	for (uint32_t at = group->row; at; at = tally->rows.items[at - 1].next)
		if (is_in(tally, &tally->rows.items[at - 1], part))
			add_changes(tally, sum, tally->rows.items[at - 1].changes, sign);
}

int64_t *tally_weights(const struct tally *tally, const struct tally_group *group,
		       enum tally_part part)
{
	SCOPED(mem_release) step_change *sum = mem_zeroed(1, steps_row_bytes(&tally->steps));
	add_group(tally, sum, group, part, 1);
	return steps_amounts(&tally->steps, sum);
}

int64_t *tally_rest(const struct tally *tally)
{
	SCOPED(mem_release) step_change *sum = mem_zeroed(1, steps_row_bytes(&tally->steps));
	for (size_t event = 0; event < tally->everything.count; event++)
		if (tally->summary.measure.shown[event])
			add_changes(tally, sum, tally->everything.items[event], 1);
	for (size_t i = 0; i < tally->listed; i++)
		add_group(tally, sum, &tally->groups.items[i], TALLY_SHOWN, -1);
	return steps_amounts(&tally->steps, sum);
}

// Whether the tally's answer is about an event of another profile.
static bool shows(const struct tally *tally, const struct profile *other, size_t event)
{
	const struct profile *own = tally->summary.profile;
	const struct profile_event *theirs = &other->events.items[event];
	vec_each(ours, &own->events)
		if (!strcmp(profile_text(own, ours->name), profile_text(other, theirs->name)) &&
		    !strcmp(profile_text(own, ours->unit), profile_text(other, theirs->unit)))
			return tally->summary.measure.shown[ours - own->events.items];
	return false;
}

int64_t *tally_totals_in(const struct tally *tally, const struct tally *other)
{
	bool shown[PROFILE_MAX_EVENTS];
	for (size_t event = 0; event < other->summary.profile->events.count; event++)
		shown[event] = shows(tally, other->summary.profile, event);
	// For each of the other's groups, how far before the rest its total goes.
	SCOPED(mem_release) size_t *before = mem_zeroed(other->groups.count + 1, sizeof(*before));
	for (size_t i = 0; i < tally->listed; i++) {
		struct interned values = tally->values.entries.items[tally->groups.items[i].values];
		uint32_t id;
		if (strtab_find(&other->values, values.data, values.size, &id))
			before[id] = tally->listed - i;
	}
	int64_t *totals = mem_zeroed(tally->listed + 1, sizeof(*totals));
	vec_each(row, &other->rows)
		if (shown[row->event])
			total_add(&totals[tally->listed - before[row->group]], row->total);
	return totals;
}
