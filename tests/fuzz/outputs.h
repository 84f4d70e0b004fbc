// What the fuzzers of input formats check of any profile that a reader has accepted.
#pragma once

#include "profile/input.h"
#include "profile/output.h"
#include "profile/spikes.h"
#include "profile/view.h"

#define FUZZ_MEMORY (16 * MIB)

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
