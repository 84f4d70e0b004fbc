// What the fuzzers of input formats check of any profile that a reader has accepted.
#pragma once

#include "profile/gpu_table.h"
#include "profile/input.h"
#include "profile/output.h"
#include "profile/spikes.h"
#include "profile/view.h"

#define FUZZ_MEMORY (16 * MIB)

static inline void exercise_waits(const struct profile *profile)
{
	const struct view views[] = {
		{ profile->start + 5, profile->end - 5, .min_wait = 1000 },
		{ .while_waiting_in = "*e*" },
		{ .while_waiting_in = "absent" },
	};
	const struct output_options options = { .usual_event = "off_cpu" };
	struct error err;
	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		SCOPED(buf_deinit) struct buf out = { 0 };
		SCOPED(profile_release) struct profile *part = view_apply(&views[i], profile, &err);
		if (part && output_format_named("top", &err)->write(part, &options, &out, &err))
			spikes_write_json(part, &options, &out, &err);
	}
}

static inline void exercise_gpus(const struct profile *profile)
{
	struct error err;
	struct selector *selector = selector_create("gpu!=1,gpu_job!=x,gpu_bystander!=1", &err);
	const struct view views[] = {
		{ .gpu = VIEW_GPU_IDLE },
		{ .gpu = VIEW_GPU_BUSY, .drop_times = true, .min_wait = 1000 },
		{ profile->start / 2 + profile->end / 2, .selector = selector,
		  .gpu = VIEW_GPU_IDLE },
		{ .gpu = VIEW_GPU_IDLE, .while_waiting_in = "*e*" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		SCOPED(buf_deinit) struct buf out = { 0 };
		SCOPED(profile_release) struct profile *part = view_apply(&views[i], profile, &err);
		if (part && gpu_table_write(part, 0, &out, &err))
			gpu_table_write_json(part, 1, &out, &err);
	}
	selector_destroy(selector);
	// Readings carry over into a host's next profile.
	struct profile next = *profile;
	next.start = profile->start / 2 + profile->end / 2;
	struct merge *merge = merge_create(views);
	if (merge_add(merge, profile, &err) && merge_add(merge, &next, &err))
		merge_add(merge, profile, &err);
	profile_destroy(merge_conclude(merge, &err));
}

// It goes through a view and into every format, and what perfsnap can read, it reads back.
static inline void exercise_outputs(const struct profile *profile)
{
	static const struct {
		const char *name;
		bool readable;
	} formats[] = { { "folded", true }, { "pprof", true }, { "snap", true }, { "top" },
			{ "otlp" },	    { "speedscope" },  { "svg" },	 { "html" } };
	struct error err;
	struct merge *merge = merge_create(&(struct view){ .drop_times = true, .no_inline = true });
	merge_add(merge, profile, &err);
	profile_destroy(merge_finish(merge));
	if (wait_event(profile) != WAIT_NO_EVENT && profile->start >= 0 && profile->end > 10 &&
	    profile->start < profile->end - 10)
		exercise_waits(profile);
	if (profile->series.count)
		exercise_gpus(profile);
	SCOPED(buf_deinit) struct buf spikes = { 0 };
	spikes_write_json(profile, &(struct output_options){ 0 }, &spikes, &err);
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		SCOPED(buf_deinit) struct buf out = { 0 };
		SCOPED(profile_release) struct profile *back = NULL;
		if (output_format_named(formats[i].name, &err)
			    ->write(profile, &(struct output_options){ 0 }, &out, &err) &&
		    formats[i].readable && out.size &&
		    !input_decode(out.data, out.size, GIB, &back, &(const char *){ 0 }, &err) &&
		    !strstr(err.text, "2^62"))
			abort();
	}
}
