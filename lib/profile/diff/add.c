// Adds profiles to the tree that both sides share.
#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/diff/state.h"
#include "profile/grouping.h"

#define RUN_SLICES 12
#define MAX_REPLICA_NAMES 65536 // Further ones are taken for one replica.
#define MAX_REMARKS 20 // Of losses, of notices, and of reasons for gaps.
#define BY_TIME SIZE_MAX
#define AHEAD ((size_t)16) // Samples, whose nodes are fetched from memory before they are needed.

struct adding {
	struct diff *diff;
	enum diff_side side;
	const struct profile *profile;
	size_t slice; // Or BY_TIME.
	const int64_t *cuts;
	size_t slices;

	struct measure measure;
	bool wanted; // Whether it has the event that is compared.
	struct grouping groups, replica_labels;
	size_t first_by_slice; // Of the cells that it adds.
	struct map *roots; // For each event: a thread and a label set, to their node and replica.
	size_t events;
	struct buf text;
};

static void adding_deinit(struct adding *a)
{
	grouping_deinit(&a->groups);
	grouping_deinit(&a->replica_labels);
	for (size_t i = 0; i < a->events; i++)
		map_deinit(&a->roots[i]);
	free(a->roots);
	buf_deinit(&a->text);
}

static uint8_t replica_of(struct adding *a, const struct profile_sample *sample)
{
	struct diff_input *input = &a->diff->inputs[a->side];
	if (input->runs > 1)
		return input->runs_added % DIFF_MAX_REPLICAS;
	a->text.size = 0;
	for (size_t i = 0; i < a->replica_labels.count; i++) {
		grouping_append_name(a->profile, sample, a->replica_labels.keys[i], &a->text);
		buf_puts(&a->text, "\n");
	}
	uint64_t name = hash_bytes(buf_text(&a->text), a->text.size);
	uint32_t replica = 0;
	if (input->replicas.entries.count < MAX_REPLICA_NAMES)
		replica = strtab_add(&input->replicas, &name, sizeof(name));
	else
		strtab_find(&input->replicas, &name, sizeof(name), &replica);
	return replica % DIFF_MAX_REPLICAS;
}

// The node of its groups, times DIFF_MAX_REPLICAS, and its replica.
static uint64_t root_of(struct adding *a, const struct profile_sample *sample)
{
	uint64_t key = (uint64_t)sample->thread << 32 | sample->labels;
	uint64_t root = map_get(&a->roots[sample->event], key);
	if (root)
		return root;
	uint32_t node = 0;
	for (size_t i = 0; i < a->groups.count; i++) {
		a->text.size = 0;
		grouping_append_name(a->profile, sample, a->groups.keys[i], &a->text);
		uint8_t kind =
			strcmp(a->groups.keys[i], "process") == 0 ? DIFF_PROCESS : TREE_GROUP;
		node = diff_child(a->diff, node, diff_function(a->diff, buf_text(&a->text), kind));
	}
	root = (uint64_t)node * DIFF_MAX_REPLICAS + replica_of(a, sample);
	map_put(&a->roots[sample->event], key, root);
	return root;
}

static uint8_t slice_of(const struct adding *a, int64_t time)
{
	size_t slice = a->slice == BY_TIME ? 0 : a->slice;
	while (a->slice == BY_TIME && slice + 1 < a->slices && time >= a->cuts[slice + 1])
		slice++;
	return (uint8_t)slice;
}

static void add_sample(struct adding *a, struct diff_paths *paths, const struct profile *code,
		       const struct profile_sample *sample)
{
	const struct profile *profile = a->profile;
	struct diff_input *input = &a->diff->inputs[a->side];
	double weight = (double)measure_sample(&a->measure, sample);
	if (weight < 0)
		profile_add_notice(input->remarks, "negative values are left out");
	if (weight <= 0)
		return;
	uint64_t root = root_of(a, sample);
	uint32_t name =
		profile->processes.items[profile->threads.items[sample->thread].process].name;
	struct diff_visit visit =
		diff_paths_find(paths, a->diff, code, (uint32_t)(root / DIFF_MAX_REPLICAS),
				profile_text(profile, name), sample->stack);
	struct diff_node *node = &a->diff->nodes.items[visit.node];
	node->self[a->side] += weight;
	// Held to what a float can add up.
	node->variance[a->side] +=
		(float)MIN(weight * weight / (double)MAX(sample->count, 1), 1e30);
	input->samples += (double)sample->count;
	input->weight += weight;
	input->cut_weight += visit.cut ? weight : 0;
	input->unnamed_weight += visit.unnamed ? weight : 0;
	struct diff_cell cell = { visit.node, a->side, root % DIFF_MAX_REPLICAS, (float)weight };
	vec_push(&input->by_replica, cell);
	cell.place = DIFF_MAX_REPLICAS + slice_of(a, sample->time);
	vec_push(&input->by_slice, cell);
}

static bool add_samples(struct adding *a, struct diff_paths *paths, const struct profile *code,
			const struct profile_sample *samples, size_t count, struct error *err)
{
	diff_paths_fit(paths, code);
	for (size_t i = 0; a->wanted && i < count; i++) {
		// A fleet's stacks and nodes are far apart in memory.
		const struct diff_visit *visits = paths->visits.items;
		__builtin_prefetch(&visits[samples[MIN(i + 2 * AHEAD, count - 1)].stack]);
		uint32_t later = visits[samples[MIN(i + AHEAD, count - 1)].stack].node;
		__builtin_prefetch(a->diff->nodes.items[later].self);
		__builtin_prefetch(&a->diff->nodes.items[later].variance[DIFF_AFTER]);
		if (a->measure.shown[samples[i].event])
			add_sample(a, paths, code, &samples[i]);
		if (a->diff->nodes.count > TREE_MAX_NODES)
			return error_set(err, EFBIG,
					 "the call trees have more than the limit of %zu nodes; "
					 "select fewer samples",
					 TREE_MAX_NODES);
	}
	return true;
}

// One for each reason, from 0 to the time that they add up to.
static void add_gap(struct profile *remarks, const char *reason, const struct profile_span *gap)
{
	size_t at = 0;
	while (at < remarks->gaps.count &&
	       strcmp(profile_text(remarks, remarks->gaps.items[at].name), reason) != 0)
		at++;
	int64_t length;
	if (at == MAX_REMARKS || __builtin_sub_overflow(gap->end, gap->start, &length) ||
	    length <= 0)
		return;
	if (at == remarks->gaps.count)
		vec_push(&remarks->gaps, (struct profile_span){ profile_string(remarks, reason) });
	int64_t *sum = &remarks->gaps.items[at].end;
	*sum += MIN(length, INT64_MAX - *sum);
}

static void add_remarks(struct diff_input *input, const struct profile *profile)
{
	if (profile->end > profile->start) {
		input->start = input->end ? MIN(input->start, profile->start) : profile->start;
		input->end = MAX(input->end, profile->end);
	}
	struct profile *remarks = input->remarks;
	vec_each(loss, &profile->losses)
		if (remarks->losses.count < MAX_REMARKS)
			profile_add_loss(remarks, profile_text(profile, loss->name), loss->count);
	vec_each(gap, &profile->gaps)
		if (gap->name)
			add_gap(remarks, profile_text(profile, gap->name), gap);
	vec_each(notice, &profile->notices)
		if (remarks->notices.count < MAX_REMARKS)
			profile_add_notice(remarks, profile_text(profile, *notice));
}

// The first profile with samples settles the event. Sets a->wanted unless this one lacks it.
static bool check_event(struct adding *a, struct error *err)
{
	struct diff *diff = a->diff;
	const struct measure *measure = &a->measure;
	struct diff_input *input = &diff->inputs[a->side];
	if (!a->profile->events.count || !measure->shown[measure->first] ||
	    !measure->sampled[measure->first])
		return true;
	uint32_t event = diff_text(diff, measure->event), unit = diff_text(diff, measure->unit);
	bool cpu_time = measure_cpu_per_value(measure) == 1;
	if (!diff->event) {
		diff->event = event;
		diff->unit = unit;
		diff->cpu_time = cpu_time;
	}
	bool counts = measure->kind == MEASURE_SAMPLES;
	a->wanted = unit == diff->unit &&
		    (event == diff->event || (cpu_time && diff->cpu_time) || counts);
	if (a->wanted || (input->event && !input->runs)) {
		input->event = a->wanted ? event : input->event;
		return true;
	}
	return error_set(err, EINVAL,
			 "cannot compare %s (%s) with %s (%s); name an event that both have, or "
			 "compare counts of samples with --value samples",
			 strtab_text(&diff->texts, diff->event),
			 strtab_text(&diff->texts, diff->unit), measure->event, measure->unit);
}

static bool begin(struct adding *a, struct error *err)
{
	struct diff *diff = a->diff;
	struct output_options options = diff->options.output;
	options.value = options.value ? options.value : "period";
	if (diff->event && !options.usual_event)
		options.usual_event = strtab_text(&diff->texts, diff->event);
	a->first_by_slice = diff->inputs[a->side].by_slice.count;
	a->events = a->profile->events.count;
	a->roots = mem_zeroed(a->events, sizeof(*a->roots));
	if (!measure_init(&a->measure, a->profile, &options, err)) {
		// One slice may well lack an event that the others have.
		if (err->code != EINVAL || a->slice == BY_TIME)
			return false;
		profile_add_notice(diff->inputs[a->side].remarks, err->text);
		return true;
	}
	measure_prefer_time(&a->measure);
	return grouping_init(&a->groups, options.group_by, true, err) &&
	       grouping_init(&a->replica_labels, diff->options.replicas, false, err) &&
	       check_event(a, err);
}

static void end(const struct adding *a)
{
	struct diff_input *input = &a->diff->inputs[a->side];
	diff_pack_cells(a->diff, &input->by_slice, a->first_by_slice);
	diff_pack_cells(a->diff, &input->by_replica, 0);
}

static bool add(struct adding *a, struct error *err)
{
	const struct profile *profile = a->profile;
	SCOPED(diff_paths_deinit) struct diff_paths paths = { 0 };
	add_remarks(&a->diff->inputs[a->side], profile);
	if (!begin(a, err) ||
	    !add_samples(a, &paths, profile, profile->samples.items, profile->samples.count, err))
		return false;
	end(a);
	return true;
}

// Runs differ in length, so each is cut into equal parts between its first and last samples.
bool diff_add_run(struct diff *diff, enum diff_side side, const struct profile *run, size_t runs,
		  struct error *err)
{
	struct diff_input *input = &diff->inputs[side];
	int64_t cuts[RUN_SLICES], first = INT64_MAX, last = 0;
	vec_each(sample, &run->samples) {
		first = MIN(first, MAX(sample->time, 0));
		last = MAX(last, sample->time);
	}
	size_t slices = last > first ? RUN_SLICES : 1;
	for (size_t i = 0; i < slices; i++)
		cuts[i] = first + (last - first) / RUN_SLICES * (int64_t)i;
	input->slices = input->runs_added ? MIN(input->slices, slices) : slices;
	input->runs = runs;
	SCOPED(adding_deinit) struct adding adding = { diff, side, run, BY_TIME, cuts, slices };
	bool ok = add(&adding, err);
	input->runs_added++;
	return ok;
}

static void cover(struct diff_input *input, size_t slice, const struct profile *profile)
{
	int64_t start = MAX(profile->start, slice ? input->cuts[slice] : 0);
	int64_t end =
		MIN(profile->end, slice + 1 < input->slices ? input->cuts[slice + 1] : INT64_MAX);
	input->seconds[slice] = end > start ? (double)(end - start) / SECOND : 0;
}

bool diff_add_range(struct diff *diff, enum diff_side side, const struct profile *range,
		    struct error *err)
{
	struct diff_input *input = &diff->inputs[side];
	for (size_t slice = 0; slice < input->slices; slice++)
		cover(input, slice, range);
	SCOPED(adding_deinit)
	struct adding adding = { diff, side, range, BY_TIME, input->cuts, input->slices };
	return add(&adding, err);
}

bool diff_add_to_slice(struct diff *diff, enum diff_side side, size_t slice,
		       const struct diff_run *run, struct error *err)
{
	if (!diff->open) {
		diff->open = mem_zeroed(1, sizeof(*diff->open));
		*diff->open = (struct adding){ diff, side, run->profile, slice };
		if (!begin(diff->open, err))
			return false;
	}
	size_t at = 0;
	while (at < diff->paths.count && diff->paths.items[at].id != run->code_id)
		at++;
	if (at == diff->paths.count)
		vec_push(&diff->paths, (struct diff_paths){ run->code_id });
	return add_samples(diff->open, &diff->paths.items[at], run->code, run->samples, run->count,
			   err);
}

static void close_slice(struct diff *diff)
{
	if (diff->open)
		adding_deinit(diff->open);
	free(diff->open);
	diff->open = NULL;
}

bool diff_add_slice(struct diff *diff, enum diff_side side, size_t slice,
		    const struct profile *profile, struct error *err)
{
	cover(&diff->inputs[side], slice, profile);
	if (diff->open) {
		add_remarks(&diff->inputs[side], profile);
		end(diff->open);
		close_slice(diff);
		return true;
	}
	SCOPED(adding_deinit) struct adding adding = { diff, side, profile, slice };
	return add(&adding, err);
}

void diff_end_adding(struct diff *diff)
{
	close_slice(diff);
	vec_each(paths, &diff->paths)
		diff_paths_deinit(paths);
	vec_free(&diff->paths);
}
