#include "profile/spikes.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/units.h"

#define MAX_STEPS 20000
#define MIN_STEPS 5
#define PERIODS_PER_STEP 9 // Fewer samples in a step would be mostly noise.
#define DEVIATIONS 6 // Median absolute ones, which is four standard ones.
#define LEAST_RISE 0.2 // Of the baseline.
#define LEAST_CPUS 0.5
#define LEAST_SAMPLES 5 // In a step, for an event that is not CPU time.
#define LEAST_CAUSE 0.05 // Of a spike's rise.
#define ROUNDING_ERROR 1e-9
#define NOT_RECORDED (-1.0)

// Steps from `first` up to but not including `end`.
struct run {
	size_t first, end;
	double excess;
};

typedef VEC(struct run) run_list;

struct search {
	struct spikes *spikes;
	const struct profile *profile;
	double scale; // From value in a second to the spikes' unit.
	uint32_t waits; // Their event, if they are shown.
	size_t steps;
	double *levels; // Of each step, or NOT_RECORDED.
	bool *unusual; // For each step.
	double *usual; // Each node's own level outside the spikes.
};

static void search_deinit(struct search *s)
{
	free(s->levels);
	free(s->unusual);
	free(s->usual);
}

static int64_t time_of(const struct search *s, size_t step)
{
	return step >= s->steps ? s->profile->end
				: s->profile->start + (int64_t)step * s->spikes->step;
}

// The last step takes the remainder.
static size_t step_of(const struct search *s, int64_t time)
{
	time = MIN(MAX(time, s->profile->start), s->profile->end);
	return MIN((size_t)((time - s->profile->start) / s->spikes->step), s->steps - 1);
}

static double seconds_of(const struct search *s, size_t first, size_t end)
{
	return (double)(time_of(s, end) - time_of(s, first)) / (double)SECOND;
}

static double worth(const struct search *s, size_t sample)
{
	const struct tree *tree = &s->spikes->tree;
	if (!tree->sample_nodes[sample])
		return 0;
	double value = (double)measure_sample(&tree->measure, &s->profile->samples.items[sample]);
	return MAX(value, 0) * s->scale;
}

// The steps that a sample's worth is spread over: a wait's many, and any other's one.
struct spread {
	size_t first, last;
	double in_first, in_last, in_each_other;
};

static struct spread spread_of(const struct search *s, size_t i)
{
	const struct profile_sample *sample = &s->profile->samples.items[i];
	int64_t start = sample->time, end = sample->event == s->waits ? wait_end(sample) : start;
	struct spread spread = { step_of(s, start), step_of(s, end), worth(s, i) };
	if (spread.first == spread.last)
		return spread;
	double rate = spread.in_first / (double)wait_length(sample);
	spread.in_first = rate * ((double)time_of(s, spread.first + 1) - (double)start);
	spread.in_last = rate * ((double)end - (double)time_of(s, spread.last));
	spread.in_each_other = rate * (double)s->spikes->step;
	return spread;
}

// Returns whether the unit is CPUs, or waiting threads.
static bool choose_unit(struct search *s)
{
	struct spikes *spikes = s->spikes;
	double cpu = measure_cpu_per_value(&spikes->tree.measure);
	double waiting = measure_wait_per_value(&spikes->tree.measure);
	SCOPED(mem_release) char *rate = mem_printf("%s/s", spikes->tree.measure.unit);
	spikes->unit = cpu > 0	     ? "CPUs"
		       : waiting > 0 ? "threads"
				     : arena_copy(&spikes->names, rate, strlen(rate));
	s->scale = cpu + waiting > 0 ? (cpu + waiting) / (double)SECOND : 1;
	return cpu + waiting > 0;
}

// Steps must hold whole cells of a coarsened snapshot, or some would be empty and others double.
static int64_t grain_of(const struct profile *profile)
{
	const char *text = profile_label_value(profile, profile->attributes, PROFILE_TIME_STEP);
	int64_t grain;
	bool known = text && units_parse_duration(text, &grain, &(struct error){ 0 });
	return known && grain > 0 && grain <= DAY ? grain : 1;
}

static bool choose_step(struct search *s, bool cpu_time, struct error *err)
{
	const struct profile *profile = s->profile;
	bool timed = false;
	vec_each(sample, &profile->samples)
		timed |= sample->time != profile->start;
	if (!timed || profile->start < 0 || profile->end <= profile->start)
		return error_set(
			err, EINVAL,
			"there are no samples with times of their own; spikes are found in "
			"snapshots and perf.data");
	int64_t length = profile->end - profile->start;
	int64_t period = cpu_time ? profile->events.items[s->spikes->tree.measure.first].period : 0;
	int64_t least = period > 0 ? MIN(period, SECOND) * PERIODS_PER_STEP : 100 * MILLISECOND;
	int64_t step = 20 * MILLISECOND;
	for (int i = 0; step < MAX(least, length / MAX_STEPS); i++) // 20, 50, 100, 200, ...
		step = i % 3 ? step * 2 : step / 2 * 5;
	int64_t grain = grain_of(profile);
	s->spikes->step = step = (step + grain - 1) / grain * grain;
	s->steps = (size_t)(length / step);
	return s->steps >= MIN_STEPS ||
	       error_set(err, EINVAL, "the range is %s long, and finding spikes takes at least %s",
			 units_duration(length).text, units_duration(MIN_STEPS * step).text);
}

static void fill_levels(struct search *s)
{
	const struct profile *profile = s->profile;
	s->levels = mem_zeroed(s->steps, sizeof(*s->levels));
	SCOPED(mem_release) double *changes = mem_zeroed(s->steps + 1, sizeof(*changes));
	for (size_t i = 0; i < profile->samples.count; i++) {
		struct spread spread = spread_of(s, i);
		s->levels[spread.first] += spread.in_first;
		s->levels[spread.last] += spread.in_last;
		changes[spread.first + 1] += spread.in_each_other;
		changes[spread.last] -= spread.in_each_other;
	}
	double lasting = 0;
	for (size_t i = 0; i < s->steps; i++) {
		lasting += changes[i];
		s->levels[i] += lasting > ROUNDING_ERROR ? lasting : 0;
	}
	SCOPED(mem_release) int64_t *gaps = mem_zeroed(s->steps + 1, sizeof(*gaps));
	vec_each(gap, &profile->gaps) {
		gaps[step_of(s, gap->start)]++;
		gaps[step_of(s, MAX(gap->end, gap->start)) + 1]--;
	}
	int64_t open = 0;
	for (size_t i = 0; i < s->steps; i++) {
		open += gaps[i];
		s->levels[i] /= seconds_of(s, i, i + 1);
		if (open && s->levels[i] == 0)
			s->levels[i] = NOT_RECORDED;
	}
}

static int compare_doubles(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

// The median distance of the recorded steps' levels from `centre`.
static double median_distance(const struct search *s, double centre)
{
	SCOPED(mem_release) double *distances = mem_zeroed(s->steps, sizeof(*distances));
	size_t count = 0;
	for (size_t i = 0; i < s->steps; i++)
		if (s->levels[i] >= 0)
			distances[count++] = fabs(s->levels[i] - centre);
	qsort(distances, count, sizeof(*distances), compare_doubles);
	return distances[count ? (count - 1) / 2 : 0];
}

static void set_threshold(struct search *s, bool cpu_time)
{
	struct spikes *spikes = s->spikes;
	double least = LEAST_CPUS, sum = 0, samples = 0;
	for (size_t i = 0; !cpu_time && i < s->profile->samples.count; i++) {
		sum += worth(s, i);
		samples += spikes->tree.sample_nodes[i] ? (double)s->profile->samples.items[i].count
							: 0;
	}
	if (sum > 0 && samples > 0)
		least = LEAST_SAMPLES * sum / samples / seconds_of(s, 0, 1);
	spikes->baseline = median_distance(s, 0);
	double noise = DEVIATIONS * median_distance(s, spikes->baseline);
	spikes->threshold =
		spikes->baseline + MAX(MAX(least, noise), LEAST_RISE * spikes->baseline);
}

static bool is_above(const struct search *s, size_t step, double share)
{
	const struct spikes *spikes = s->spikes;
	return step < s->steps &&
	       s->levels[step] > spikes->baseline + share * (spikes->threshold - spikes->baseline);
}

// A spike goes on while the level is half way to the threshold, through a dip of one step. It also
// takes the step at either end in which it began or ended.
static void find_runs(struct search *s, run_list *runs)
{
	s->unusual = mem_zeroed(s->steps, sizeof(*s->unusual));
	for (size_t at = 0, free_from = 0; at < s->steps; at++) {
		if (at < free_from || !is_above(s, at, 1))
			continue;
		struct run run = { at, at + 1 };
		while (run.first > free_from && is_above(s, run.first - 1, 0.5))
			run.first--;
		while (is_above(s, run.end, 0.5) || is_above(s, run.end + 1, 0.5))
			run.end++;
		run.first -= run.first > free_from && is_above(s, run.first - 1, 0.1);
		run.end += is_above(s, run.end, 0.1);
		for (size_t i = run.first; i < run.end; i++) {
			s->unusual[i] = true;
			run.excess += MAX(s->levels[i] - s->spikes->baseline, 0);
		}
		vec_push(runs, run);
		free_from = run.end;
	}
}

// Each node's own level within a run, or for NULL outside all runs.
static double *own_levels(const struct search *s, const struct run *run)
{
	const struct tree *tree = &s->spikes->tree;
	double *levels = mem_zeroed(tree->nodes.count, sizeof(*levels));
	double seconds = run ? seconds_of(s, run->first, run->end) : 0;
	for (size_t i = 0; !run && i < s->steps; i++)
		seconds += s->unusual[i] || s->levels[i] < 0 ? 0 : seconds_of(s, i, i + 1);
	// How many of the steps before each one count.
	SCOPED(mem_release) double *before = mem_zeroed(s->steps + 1, sizeof(*before));
	for (size_t i = 0; i < s->steps; i++)
		before[i + 1] =
			before[i] + (run ? i >= run->first && i < run->end : !s->unusual[i]);
	for (size_t i = 0; i < s->profile->samples.count && seconds > 0; i++) {
		struct spread at = spread_of(s, i);
		double sum = at.in_first * (before[at.first + 1] - before[at.first]) +
			     at.in_each_other * (before[at.last] - before[at.first + 1]) +
			     at.in_last * (before[at.last + 1] - before[at.last]);
		levels[tree->sample_nodes[i]] += sum / seconds;
	}
	return levels;
}

struct tally {
	uint32_t process, name; // A node, and one of the tree's names.
	double level, baseline;
};

static int compare_rises(const void *a, const void *b)
{
	const struct tally *x = a, *y = b;
	return COMPARE(y->level - y->baseline, x->level - x->baseline);
}

static const char *process_name(struct spikes *spikes, uint32_t node)
{
	SCOPED(buf_deinit) struct buf path = { 0 };
	tree_append_path(&spikes->tree, node, "  ", &path);
	return arena_copy(&spikes->names, buf_text(&path), path.size);
}

static struct spike_causes list_causes(struct search *s, const double *own, double rise,
				       bool functions)
{
	const struct tree *tree = &s->spikes->tree;
	SCOPED(map_deinit) struct map places = { 0 };
	VEC(struct tally) tallies = { 0 };
	vec_reserve(&tallies, 1);
	uint32_t process = 0; // A node comes after its process's, and before the next one's.
	for (uint32_t i = 1; i < tree->nodes.count; i++) {
		process = tree->nodes.items[i].kind == TREE_GROUP ? i : process;
		if (own[i] == 0 && s->usual[i] == 0)
			continue;
		struct tally fresh = { process, functions ? tree->nodes.items[i].name : 0 };
		uint64_t key = (uint64_t)fresh.process << 32 | fresh.name;
		if (!map_get(&places, key)) {
			vec_push(&tallies, fresh);
			map_put(&places, key, tallies.count);
		}
		struct tally *tally = &tallies.items[map_get(&places, key) - 1];
		tally->level += own[i];
		tally->baseline += s->usual[i];
	}
	vec_sort(&tallies, compare_rises);
	struct spike_causes causes = { 0 };
	vec_each(tally, &tallies)
		if (causes.count < SPIKE_CAUSES &&
		    (!causes.count || tally->level - tally->baseline >= LEAST_CAUSE * rise))
			causes.items[causes.count++] = (struct spike_cause){
				process_name(s->spikes, tally->process),
				functions ? strtab_text(&tree->names, tally->name) : NULL,
				tally->level, tally->baseline
			};
	vec_free(&tallies);
	return causes;
}

static struct spike explain(struct search *s, const struct run *run)
{
	const struct tree *tree = &s->spikes->tree;
	const struct tree_node *nodes = tree->nodes.items;
	struct spike spike = { time_of(s, run->first), time_of(s, run->end) };
	for (size_t i = run->first; i < run->end; i++)
		spike.peak = MAX(spike.peak, s->levels[i]);
	SCOPED(mem_release) double *own = own_levels(s, run);
	SCOPED(mem_release) double *rises = mem_zeroed(tree->nodes.count, sizeof(*rises));
	for (size_t i = tree->nodes.count - 1; i > 0; i--) {
		spike.level += own[i];
		rises[i] += own[i] - s->usual[i];
		rises[nodes[i].parent] += rises[i];
	}
	for (uint32_t i = 1; i < tree->nodes.count; i++)
		if (rises[i] >= rises[0] / 2 && nodes[i].depth > nodes[spike.node].depth)
			spike.node = i;
	spike.processes = list_causes(s, own, rises[0], false);
	spike.functions = list_causes(s, own, rises[0], true);
	return spike;
}

static int compare_sizes(const void *a, const void *b)
{
	const struct run *x = a, *y = b;
	return x->excess != y->excess ? COMPARE(y->excess, x->excess) : COMPARE(x->first, y->first);
}

static int compare_times(const void *a, const void *b)
{
	const struct run *x = a, *y = b;
	return COMPARE(x->first, y->first);
}

bool spikes_init(struct spikes *spikes, const struct profile *profile,
		 const struct output_options *options, struct error *err)
{
	*spikes = (struct spikes){ 0 };
	SCOPED(search_deinit) struct search s = { spikes, profile };
	if (!tree_init(&spikes->tree, profile, options, TREE_SAMPLE_NODES, err))
		return false;
	bool cpu_time = choose_unit(&s);
	s.waits = spikes->tree.measure.waits;
	if (!profile->samples.count)
		return true;
	if (!choose_step(&s, cpu_time, err))
		return false;
	fill_levels(&s);
	set_threshold(&s, cpu_time);
	run_list runs = { 0 };
	find_runs(&s, &runs);
	spikes->found = runs.count;
	vec_sort(&runs, compare_sizes);
	runs.count = MIN(runs.count, options->rows ? MIN(options->rows, SPIKES_MAX) : SPIKES_MAX);
	vec_sort(&runs, compare_times);
	s.usual = own_levels(&s, NULL);
	vec_each(run, &runs)
		vec_push(&spikes->list, explain(&s, run));
	vec_free(&runs);
	return true;
}

void spikes_deinit(struct spikes *spikes)
{
	tree_deinit(&spikes->tree);
	vec_free(&spikes->list);
	arena_deinit(&spikes->names);
}
