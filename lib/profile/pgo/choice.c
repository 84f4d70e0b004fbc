#include "profile/pgo/choice.h"

#include <errno.h>

#include "base/text.h"
#include "profile/flat.h"

#define SHORT_ID 12 // Digits of a build id that are shown.
#define LEAST_ID 6 // And that may stand for it.
#define LISTED_BYTES 300 // Of candidates in an error.

struct candidate {
	const char *path, *build_id;
	uint32_t module;
	double samples; // In which it is the innermost binary.
	bool go, lines;
};

typedef VEC(struct candidate) candidate_list;

static bool is_named(const struct candidate *candidate, const char *name)
{
	return strcmp(candidate->path, name) == 0 || strcmp(basename(candidate->path), name) == 0 ||
	       (strlen(name) >= LEAST_ID &&
		strncasecmp(candidate->build_id, name, strlen(name)) == 0);
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return a->samples != b->samples ? COMPARE(b->samples, a->samples)
					: strcmp(a->path, b->path);
}

// The binaries of the wanted language that are in any sample, the busiest first.
static void find_candidates(const struct pgo_choice *choice, bool go, candidate_list *found)
{
	const struct profile *profile = choice->measure.profile;
	SCOPED(mem_release)
	struct candidate *all = mem_zeroed(profile->modules.count, sizeof(*all));
	SCOPED(mem_release) bool *used = mem_zeroed(profile->stacks.count, sizeof(*used));
	SCOPED(mem_release) double *selves = mem_zeroed(profile->stacks.count, sizeof(*selves));
	vec_each(sample, &profile->samples)
		selves[sample->stack] += pgo_sample_value(choice, sample);
	for (size_t i = profile->stacks.count - 1; i; i--) {
		const struct profile_stack *stack = &profile->stacks.items[i];
		const struct profile_frame *frame = &profile->frames.items[stack->frame];
		const struct profile_function *function =
			&profile->functions.items[frame->function];
		bool code = frame->kind == FRAME_NATIVE && frame->module;
		used[i] |= selves[i] > 0;
		used[stack->parent] |= used[i];
		// Time in the kernel goes to the binary that called it.
		selves[stack->parent] += code ? 0 : selves[i];
		if (!code || !used[i])
			continue;
		struct candidate *candidate = &all[frame->module];
		candidate->module = frame->module;
		candidate->samples += selves[i];
		candidate->lines |= frame->line && function->start_line;
		candidate->go |=
			text_ends_with(profile_text(profile, function->file), ".go") ||
			text_starts_with(profile_text(profile, function->name), "runtime.");
	}
	for (size_t i = 1; i < profile->modules.count; i++) {
		all[i].path = profile_text(profile, profile->modules.items[i].path);
		all[i].build_id = profile_text(profile, profile->modules.items[i].build_id);
		// A Go program's C parts are clang's to compile, but only on request.
		if (all[i].module && *all[i].path != '[' && (all[i].go || !go))
			vec_push(found, all[i]);
	}
	vec_sort(found, compare_candidates);
}

static void describe(const candidate_list *list, struct buf *out)
{
	vec_each(candidate, list) {
		size_t at = (size_t)(candidate - list->items);
		if (out->size > LISTED_BYTES) {
			buf_printf(out, ", and %zu more", list->count - at);
			return;
		}
		buf_printf(out, "%s%s (", at ? ", " : "",
			   strlen(candidate->path) > 100 ? basename(candidate->path)
							 : candidate->path);
		if (*candidate->build_id)
			buf_printf(out, "build %.*s, ", SHORT_ID, candidate->build_id);
		buf_printf(out, "%.0f samples)", candidate->samples);
	}
}

// One build at several paths is one binary. So are several builds at one path, if it was named.
static bool are_one(const candidate_list *list, bool named)
{
	bool same_build = *list->items[0].build_id, same_path = named;
	vec_each(candidate, list) {
		same_build &= strcmp(candidate->build_id, list->items[0].build_id) == 0;
		same_path &= strcmp(candidate->path, list->items[0].path) == 0;
	}
	return list->count == 1 || same_build || same_path;
}

static bool choose_among(struct pgo_choice *choice, const candidate_list *all, const char *name,
			 bool go, candidate_list *chosen, struct error *err)
{
	const char *kind = go ? "Go program" : "binary";
	bool lines = false;
	// Without a name, libraries and programs that lack lines are not what was meant.
	for (int strict = 1; strict >= 0 && !chosen->count; strict--)
		vec_each(candidate, all)
			if (name ? is_named(candidate, name)
				 : (go ||
				    (!candidate->go && flat_is_program_path(candidate->path))) &&
					    (candidate->lines || !strict)) {
				vec_push(chosen, *candidate);
				lines |= candidate->lines;
			}
	describe(chosen->count ? chosen : all, &choice->description);
	const char *list = buf_text(&choice->description);
	if (!all->count)
		return error_set(err, EINVAL, "no sample is in a %s", kind);
	if (!chosen->count && name)
		return error_set(err, EINVAL, "no sample is in a %s \"%.64s\"; --binary takes %s",
				 kind, name, list);
	if (!chosen->count)
		return error_set(err, EINVAL,
				 "no sample is in a C or C++ program; --binary takes %s", list);
	if (!are_one(chosen, name))
		return error_set(
			err, EINVAL,
			"more than one %s has samples; give --binary the name, path or build "
			"id of one of %s",
			kind, list);
	return lines ||
	       error_set(
		       err, EINVAL, "%s has no line numbers: %s, and record it without --no-inline",
		       list,
		       go ? "build it with Go 1.20 or later"
			  : "build it with -gline-tables-only -fdebug-info-for-profiling, keep its "
			    "debug information");
}

bool pgo_choose(struct pgo_choice *choice, const struct profile *profile,
		const struct output_options *options, bool go, struct error *err)
{
	*choice =
		(struct pgo_choice){ .modules = mem_zeroed(profile->modules.count, sizeof(bool)) };
	if (options->no_inline)
		return error_set(err, EINVAL,
				 "a compiler needs the frames that --no-inline leaves out");
	if (!measure_init(&choice->measure, profile, &(struct output_options){ options->event },
			  err))
		return false;
	if (choice->measure.waits != WAIT_NO_EVENT)
		return error_set(err, EINVAL,
				 "a compiler needs samples of the CPU, not off-CPU time");
	candidate_list all = { 0 }, chosen = { 0 };
	find_candidates(choice, go, &all);
	bool ok = choose_among(choice, &all, options->binary, go, &chosen, err);
	vec_each(candidate, &chosen)
		choice->modules[candidate->module] = true;
	vec_free(&all);
	vec_free(&chosen);
	return ok;
}

void pgo_choice_deinit(struct pgo_choice *choice)
{
	free(choice->modules);
	buf_deinit(&choice->description);
}
