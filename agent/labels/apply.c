// Puts labels on the processes and series of a profile.
#include "agent/labels/describe.h"
#include "agent/labels/state.h"
#include "process/cgroups.h"

#define KTHREADD 2

// A process, as a row or a series tells of it. The texts are the profile's.
struct subject {
	int32_t pid, parent_pid;
	const char *ancestors; // Above the parent.
	const char *name, *cgroup;
};

struct pass {
	struct labeller *labeller;
	struct describer describer;
	struct profile *profile;
	bool wants_names; // That the clerk has not looked for yet.
};

static struct subject of_process(const struct profile *profile, const struct profile_process *row)
{
	const char *name = profile_text(profile, row->name);
	return (struct subject){ row->pid, row->parent_pid, profile_text(profile, row->ancestors),
				 strcmp(name, "[unknown]") != 0 ? name : NULL,
				 profile_label_value(profile, row->labels, "cgroup") };
}

static struct subject of_set(const struct profile *profile, uint32_t set)
{
	const char *pid = profile_label_value(profile, set, "pid");
	return (struct subject){ pid ? (int32_t)strtol(pid, NULL, 10) : 0, 0, "",
				 profile_label_value(profile, set, "process"),
				 profile_label_value(profile, set, "cgroup") };
}

// With `reading`, it first has /proc read for the process, or if that has gone, for an ancestor.
static struct clues gather(const struct pass *pass, const struct subject *subject, bool reading,
			   struct arena *arena)
{
	struct census *census = pass->labeller->books.census;
	struct clues clues = { subject->name, subject->cgroup };
	clues.of_kernel = subject->parent_pid == KTHREADD && pass->labeller->sees_kernel;
	if (subject->pid <= 0 || clues.of_kernel)
		return clues;
	struct traits *traits = arena_alloc(arena, sizeof(*traits));
	if (reading)
		census_read(census, subject->pid, pass->describer.version_1 || !subject->cgroup);
	if (census_find(census, subject->pid, arena, traits)) {
		clues.own = traits;
		return clues;
	}
	char *rest = (char *)subject->ancestors;
	for (int32_t pid = subject->parent_pid; pid > 1 && !clues.inherited;
	     pid = (int32_t)strtol(rest, &rest, 10)) {
		if (reading)
			census_read(census, pid, false);
		clues.inherited = census_find(census, pid, arena, traits) ? traits : NULL;
	}
	return clues;
}

static void prepare(struct pass *pass, struct subject subject, bool reading)
{
	SCOPED(arena_deinit) struct arena arena = { 0 };
	struct clues clues = gather(pass, &subject, reading, &arena);
	struct place place;
	describe_place(&pass->describer, &clues, &place);
	pass->wants_names |= clerk_ask(pass->labeller->clerk, &place);
	if (!reading && !clues.own && subject.pid > 0)
		census_request(pass->labeller->books.census, subject.pid);
}

// Where a key repeats the last wins, so a set keeps what it had.
static struct standing label(const struct pass *pass, struct subject subject, uint32_t *set)
{
	struct profile *profile = pass->profile;
	SCOPED(arena_deinit) struct arena arena = { 0 };
	struct clues clues = gather(pass, &subject, false, &arena);
	struct description description;
	describe_process(&pass->describer, &clues, &arena, &description);
	struct profile_label labels[LABEL_COUNT + 1 + PROFILE_MAX_LABELS];
	size_t count = 0, old_count;
	for (size_t i = 0; i <= LABEL_COUNT; i++) {
		const char *key = i < LABEL_COUNT ? pass->describer.config->keys.of[i] : "cgroup";
		const char *value = i < LABEL_COUNT ? description.values.of[i] : description.cgroup;
		if (key && value)
			labels[count++] = (struct profile_label){ profile_string(profile, key),
								  profile_string(profile, value) };
	}
	const struct profile_label *old = profile_labels(profile, *set, &old_count);
	memcpy(labels + count, old, old_count * sizeof(*old));
	*set = profile_label_set(profile, labels, count + old_count);
	return description.standing;
}

static enum kubernetes_state api_state(const struct labeller *l)
{
	return l->kubernetes ? kubernetes_stats(l->kubernetes).state : KUBERNETES_CURRENT;
}

static struct pass begin_pass(struct labeller *l, struct profile *profile)
{
	return (struct pass){ l,
			      { l->config, l->books.catalog, cgroups_use_version_1(),
				api_state(l) == KUBERNETES_STARTING },
			      profile };
}

struct standing labeller_label_set(struct labeller *l, struct profile *profile, uint32_t *set)
{
	struct pass pass = begin_pass(l, profile);
	prepare(&pass, of_set(profile, *set), false);
	return label(&pass, of_set(profile, *set), set);
}

static void prepare_all(struct pass *pass)
{
	const struct profile *profile = pass->profile;
	for (size_t i = 1; i < profile->processes.count; i++)
		prepare(pass, of_process(profile, &profile->processes.items[i]), true);
	vec_each(series, &profile->series)
		prepare(pass, of_set(profile, series->labels), true);
	int64_t deadline = clock_monotonic() + LABELLER_PATIENCE;
	if (pass->wants_names)
		clerk_hurry(pass->labeller->clerk, deadline);
	census_await_ranks(pass->labeller->books.census, deadline);
}

struct standings labeller_apply(struct labeller *l, struct profile *profile)
{
	struct pass pass = begin_pass(l, profile);
	prepare_all(&pass);
	struct standings out = { 0 };
	vec_push(&out.processes, (struct standing){ 0 });
	for (size_t i = 1; i < profile->processes.count; i++) {
		struct profile_process *row = &profile->processes.items[i];
		vec_push(&out.processes, label(&pass, of_process(profile, row), &row->labels));
	}
	vec_each(series, &profile->series) {
		struct subject subject = of_set(profile, series->labels);
		vec_push(&out.series, subject.pid ? label(&pass, subject, &series->labels)
						  : (struct standing){ 0 });
	}

	const struct labels_config *config = l->config;
	out.selective = l->kubernetes && config->pods != PODS_ALL &&
			(config->pods == PODS_OPT_IN || config->unknown_pods == UNKNOWN_PODS_DROP ||
			 pass.describer.starting || catalog_stats(l->books.catalog).denying_pods);
	vec_each(standing, &out.processes)
		out.selective |= standing->admission != ADMISSION_GRANTED;
	if (api_state(l) == KUBERNETES_AWAY)
		profile_add_notice(profile,
				   "the Kubernetes API did not give this node's pods, so "
				   "new ones lack their workloads, images and annotations");
	return out;
}
