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

struct adding {
	struct diff *diff;
	enum diff_side side;
	const struct profile *profile;
	size_t slice; // Or BY_TIME.
	const int64_t *cuts;
	size_t slices;

	struct tree tree;
	struct grouping replica_labels;
	uint32_t *nodes; // For each of the tree's, the diff's.
	struct map replicas; // A thread and a label set, to one more than the replica.
	struct map cells; // To one more than the cell.
	struct buf text;
};

static void adding_deinit(struct adding *a)
{
	tree_deinit(&a->tree);
	grouping_deinit(&a->replica_labels);
	free(a->nodes);
	map_deinit(&a->replicas);
	map_deinit(&a->cells);
	buf_deinit(&a->text);
}

static uint32_t text_id(struct diff *diff, const char *text)
{
	return strtab_add(&diff->texts, text, strlen(text));
}

uint32_t diff_child(struct diff *diff, uint32_t parent, uint32_t function)
{
	uint64_t key = (uint64_t)parent << 32 | function;
	uint32_t node = (uint32_t)map_get(&diff->children, key);
	if (!node) {
		node = (uint32_t)diff->nodes.count;
		vec_push(&diff->nodes,
			 (struct diff_node){ .parent = parent, .function = function });
		map_put(&diff->children, key, node);
	}
	return node;
}

// Formats differ in what they know of a frame's kind, so the name alone tells code apart.
static uint32_t function_of(struct diff *diff, const char *name, uint8_t kind)
{
	uint8_t group = kind >= DIFF_PROCESS ? kind : 0;
	uint64_t spelling = hash_bytes(name, strlen(name)) + group;
	uint32_t function = (uint32_t)map_get(&diff->spellings, spelling);
	if (function)
		return function;
	uint32_t stem = text_id(diff, group ? name : diff_names_stem(&diff->names, name));
	uint64_t key = (uint64_t)stem << 8 | group;
	function = (uint32_t)map_get(&diff->function_ids, key);
	if (!function) {
		function = (uint32_t)diff->functions.count;
		vec_push(&diff->functions, (struct diff_function){ stem, kind, DIFF_SAME });
		map_put(&diff->function_ids, key, function);
	}
	map_put(&diff->spellings, spelling, function);
	return function;
}

static bool join_tree(struct adding *a, struct error *err)
{
	struct diff *diff = a->diff;
	SCOPED(grouping_deinit) struct grouping groups = { 0 };
	if (!grouping_init(&groups, diff->options.output.group_by, true, err))
		return false;
	a->nodes = mem_zeroed(a->tree.nodes.count, sizeof(*a->nodes));
	for (size_t i = 1; i < a->tree.nodes.count; i++) {
		const struct tree_node *node = &a->tree.nodes.items[i];
		const char *name = tree_name(&a->tree, node);
		bool process = node->depth <= groups.count &&
			       strcmp(groups.keys[node->depth - 1], "process") == 0;
		uint32_t function = function_of(diff, name, process ? DIFF_PROCESS : node->kind);
		uint32_t parent = a->nodes[node->parent];
		// A piece of its caller, or more of the same unnamed code, is no call.
		bool joins = diff->nodes.items[parent].function == function &&
			     strcmp(name, diff_name(diff, function)) != 0;
		a->nodes[i] = joins ? parent : diff_child(diff, parent, function);
	}
	return diff->nodes.count <= TREE_MAX_NODES ||
	       error_set(
		       err, EFBIG,
		       "the call trees have more than the limit of %zu nodes; select fewer samples",
		       TREE_MAX_NODES);
}

static uint8_t replica_of(struct adding *a, const struct profile_sample *sample)
{
	struct diff_input *input = &a->diff->inputs[a->side];
	if (input->runs > 1)
		return input->runs_added % DIFF_MAX_REPLICAS;
	uint64_t key = (uint64_t)sample->thread << 32 | sample->labels;
	if (map_get(&a->replicas, key))
		return (uint8_t)(map_get(&a->replicas, key) - 1);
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
	map_put(&a->replicas, key, replica % DIFF_MAX_REPLICAS + 1);
	return replica % DIFF_MAX_REPLICAS;
}

static uint8_t slice_of(const struct adding *a, int64_t time)
{
	size_t slice = a->slice == BY_TIME ? 0 : a->slice;
	while (a->slice == BY_TIME && slice + 1 < a->slices && time >= a->cuts[slice + 1])
		slice++;
	return (uint8_t)slice;
}

static void add_to_cell(struct adding *a, struct diff_cell cell)
{
	uint64_t key = (uint64_t)cell.node << 16 | (uint64_t)cell.replica << 8 | cell.slice;
	uint64_t place = map_get(&a->cells, key);
	if (place) {
		a->diff->cells.items[place - 1].weight += cell.weight;
		return;
	}
	vec_push(&a->diff->cells, cell);
	map_put(&a->cells, key, a->diff->cells.count);
}

static void add_samples(struct adding *a)
{
	const struct profile *profile = a->profile;
	struct diff_input *input = &a->diff->inputs[a->side];
	SCOPED(mem_release) bool *is_cut = mem_zeroed(a->tree.nodes.count, sizeof(*is_cut));
	for (size_t i = 1; i < a->tree.nodes.count; i++) {
		const struct tree_node *node = &a->tree.nodes.items[i];
		is_cut[i] = is_cut[node->parent] ||
			    (node->kind == FRAME_MARKER &&
			     text_starts_with(tree_name(&a->tree, node), "[truncated"));
	}
	vec_each(sample, &profile->samples) {
		uint32_t at = a->tree.sample_nodes[sample - profile->samples.items];
		double weight = (double)measure_sample(&a->tree.measure, sample);
		if (at && weight < 0)
			profile_add_notice(input->remarks, "negative values are left out");
		if (!at || weight <= 0)
			continue;
		struct diff_node *node = &a->diff->nodes.items[a->nodes[at]];
		uint32_t leaf = profile->stacks.items[sample->stack].frame;
		node->self[a->side] += weight;
		// Held to what a float can add up.
		node->variance[a->side] +=
			(float)MIN(weight * weight / (double)MAX(sample->count, 1), 1e30);
		input->samples += (double)sample->count;
		input->weight += weight;
		input->cut_weight += is_cut[at] ? weight : 0;
		input->unnamed_weight += profile->frames.items[leaf].function ? 0 : weight;
		add_to_cell(a,
			    (struct diff_cell){ a->nodes[at], (float)weight, a->side,
						replica_of(a, sample), slice_of(a, sample->time) });
	}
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

// The first profile with samples settles the event. Sets *wanted unless this one lacks it.
static bool check_event(struct adding *a, bool *wanted, struct error *err)
{
	struct diff *diff = a->diff;
	const struct measure *measure = &a->tree.measure;
	struct diff_input *input = &diff->inputs[a->side];
	if (!a->profile->events.count || !measure->shown[measure->first] ||
	    !measure->sampled[measure->first])
		return true;
	uint32_t event = text_id(diff, measure->event), unit = text_id(diff, measure->unit);
	bool cpu_time = measure_cpu_per_value(measure) == 1;
	if (!diff->event) {
		diff->event = event;
		diff->unit = unit;
		diff->cpu_time = cpu_time;
	}
	bool counts = measure->kind == MEASURE_SAMPLES;
	*wanted = unit == diff->unit &&
		  (event == diff->event || (cpu_time && diff->cpu_time) || counts);
	if (*wanted || (input->event && !input->runs)) {
		input->event = *wanted ? event : input->event;
		return true;
	}
	return error_set(err, EINVAL,
			 "cannot compare %s (%s) with %s (%s); name an event that both have, or "
			 "compare counts of samples with --value samples",
			 strtab_text(&diff->texts, diff->event),
			 strtab_text(&diff->texts, diff->unit), measure->event, measure->unit);
}

static bool add(struct adding *a, struct error *err)
{
	struct diff *diff = a->diff;
	struct output_options options = diff->options.output;
	options.value = options.value ? options.value : "period";
	if (diff->event && !options.usual_event)
		options.usual_event = strtab_text(&diff->texts, diff->event);
	add_remarks(&diff->inputs[a->side], a->profile);
	bool wanted = false;
	if (!tree_init(&a->tree, a->profile, &options, TREE_SAMPLE_NODES, err)) {
		// One slice may well lack an event that the others have.
		if (err->code != EINVAL || a->slice == BY_TIME)
			return false;
		profile_add_notice(diff->inputs[a->side].remarks, err->text);
		return true;
	}
	if (!check_event(a, &wanted, err))
		return false;
	if (!wanted)
		return true;
	if (!grouping_init(&a->replica_labels, diff->options.replicas, false, err) ||
	    !join_tree(a, err))
		return false;
	add_samples(a);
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

bool diff_add_slice(struct diff *diff, enum diff_side side, size_t slice,
		    const struct profile *profile, struct error *err)
{
	cover(&diff->inputs[side], slice, profile);
	SCOPED(adding_deinit) struct adding adding = { diff, side, profile, slice };
	return add(&adding, err);
}
