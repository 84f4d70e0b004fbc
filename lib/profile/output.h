// Writes a profile in any output format: the OUTPUT flags, and the parts of VIEW that only shape
// it.
#pragma once

#include "profile/profile.h"

#define OUTPUT_MAX_BYTES (2 * GIB) // Writers fail with EFBIG beyond it.

#define OUTPUT_ON_AND_OFF_CPU "on and off CPU" // As usual_event: CPU time and waits, and no other.

// All zeros gives the defaults. The pointers are borrowed.
struct output_options {
	const char *event; // A name, or "all". NULL: see usual_event.
	const char *value; // "samples", "period" or a type. NULL: samples, scaled to the base rate.
	const char *group_by; // Labels, separated by commas, that become frames at the root.
	bool no_inline; // Leave out inlined frames.
	const char *title;
	const char *binary; // Whose profile a compiler gets: a name, a path or a build id.
	size_t rows; // Of the top table. 0: all.
	// Shown where no event is named. NULL: the first with samples, and waits only if they alone
	// have any.
	const char *usual_event;
	const char *match; // The top table has only functions whose names hold this, in any case.
	bool by_total; // It ranks them by their totals, and not by their own values.
	const char *function; // Whose callers and callees calls_write() lists.
};

struct output_format {
	const char *name; // For -f.
	const char *const *extensions; // NULL-terminated, each with its dot.
	const char *content_type;
	// Appends to `out`. Fails with EINVAL for an event or value that the profile lacks.
	bool (*write)(const struct profile *profile, const struct output_options *options,
		      struct buf *out, struct error *err);
	bool binary;
	bool every_event; // It holds all events side by side, unless the options name one.
	bool shows_times; // Without it, samples may be added up and series dropped beforehand.
};

// NULL means *err is set, and lists the names.
const struct output_format *output_format_named(const char *name, struct error *err);
// By the path's extension; NULL if it has no known one.
const struct output_format *output_format_for_path(const char *path);
