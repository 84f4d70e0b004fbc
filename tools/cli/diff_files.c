// Each file is a run. An agent's regular snapshots are one run together, or one range if both sides
// have nothing else.
#include <errno.h>

#include "profile/input.h"
#include "tools/cli/diff.h"
#include "tools/cli/gather.h"
#include "tools/cli/inputs.h"
#include "tools/cli/progress.h"

struct side {
	const struct view *view;
	struct gather *regular; // NULL until there is one.
	struct profile *range;
	VEC(struct profile *) runs;
	struct strtab ids;
	size_t bytes;
	struct error err; // Why the reading was stopped, if it was.
};

static void side_deinit(struct side *side)
{
	gather_destroy(side->regular);
	profile_destroy(side->range);
	vec_each(run, &side->runs)
		profile_destroy(*run);
	vec_free(&side->runs);
	strtab_deinit(&side->ids);
}

static bool take_input(void *context, struct input *input)
{
	struct side *side = context;
	struct profile *profile = input->profile;
	if (profile->kind == PROFILE_REGULAR && profile->end) {
		side->regular = side->regular ? side->regular : gather_create(side->view, true);
		input->profile = NULL;
		return gather_add(side->regular, profile, &side->err);
	}
	// A copy of a run would pass for one more that agrees with it.
	if (strtab_add(&side->ids, profile->id, sizeof(profile->id)) < side->runs.count) {
		log_info("note: %s is a snapshot that came before, and counts once", input->name);
		return true;
	}
	struct profile *run = view_apply(side->view, profile, &side->err);
	if (!run)
		return error_wrap(&side->err, "%s", input->name);
	if (!run->samples.count)
		log_warning("%s has no samples%s", input->name,
			    profile->samples.count ? " that match" : "");
	vec_push(&side->runs, run);
	side->bytes += profile_bytes(run);
	return side->bytes <= INPUT_MAX_MEMORY ||
	       error_set(&side->err, EFBIG, "the runs of one side need more than %s of memory",
			 units_size(INPUT_MAX_MEMORY).text);
}

// A verdict on a part of the data would be no verdict, so any damage is a failure.
static bool read_side(struct side *side, const struct diff_job *job, const text_list *paths)
{
	struct options operands = { .operands = *paths };
	struct fold_options fold = { .no_inline = job->options.output.no_inline };
	bool ok = inputs_read(&operands, &fold, take_input, side) &&
		  (!side->regular || gather_finish(side->regular, &side->range, &side->err));
	if (!ok && side->err.code)
		log_error("%s", side->err.text);
	return ok;
}

static bool add_side(struct diff *diff, enum diff_side which, struct side *side, bool as_range,
		     struct error *err)
{
	if (as_range) {
		const int64_t *cuts;
		diff_cut_range(diff, which, side->range->start, side->range->end, &cuts);
		return diff_add_range(diff, which, side->range, err);
	}
	if (side->range)
		vec_push(&side->runs, side->range);
	side->range = NULL;
	vec_each(run, &side->runs)
		if (!diff_add_run(diff, which, *run, side->runs.count, err))
			return false;
	return true;
}

int diff_files(struct diff_job *job)
{
	job->flags.view.drop_series = true;
	SCOPED(side_deinit) struct side before = { &job->flags.view };
	SCOPED(side_deinit) struct side after = { &job->flags.view };
	if (!read_side(&before, job, &job->sides[DIFF_BEFORE]) ||
	    !read_side(&after, job, &job->sides[DIFF_AFTER]))
		return EXIT_FAILURE;
	progress_show("comparing");
	bool ranges = before.range && after.range && !before.runs.count && !after.runs.count;
	SCOPED(diff_release) struct diff *diff = diff_create(&job->options);
	struct error err;
	if (add_side(diff, DIFF_AFTER, &after, ranges, &err) &&
	    add_side(diff, DIFF_BEFORE, &before, ranges, &err)) {
		job->verdict = diff_conclude(diff);
		if (diff_write(diff, job->format, OUTPUT_MAX_BYTES, &job->out, &err))
			return EXIT_SUCCESS;
	}
	progress_hide();
	log_error("%s", err.text);
	return EXIT_FAILURE;
}
