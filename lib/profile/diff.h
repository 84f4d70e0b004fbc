// Compares two sets of profiles: what grew, under which caller, and whether noise explains it.
// docs/diff.md has the method.
//
// Add both sides, call diff_conclude(), and then write. A side is either runs or one range.
#pragma once

#include "profile/output.h"

#define DIFF_MAX_SLICES 16
#define DIFF_USUAL_REPLICAS "host,pod"
#define DIFF_VERDICT_HEADER "Perfsnap-Verdict"

enum diff_side { DIFF_BEFORE, DIFF_AFTER, DIFF_SIDES };

enum diff_verdict {
	DIFF_REGRESSED,
	DIFF_IMPROVED,
	DIFF_SAME,
	DIFF_MOVED, // These two only of a function.
	DIFF_FOLLOWS,
	DIFF_UNKNOWN, // Only of the whole.
};

extern const char *const diff_verdict_names[];

// As users type them, or NULL for the default.
struct diff_settings {
	const char *per, *replicas, *threshold, *total_threshold;
};

// The pointers are borrowed. Of `output`, rows limits the functions that are written.
struct diff_options {
	struct output_options output;
	bool absolute;
	size_t max_nodes; // Of the tree in JSON. 0 leaves it out.

	// Set by diff_options_parse().
	double work[DIFF_SIDES]; // Or 0.
	double threshold, total_threshold; // Fractions. The second is negative for the usual.
	const char *replicas; // Labels, with commas between.
};

// With `as_flags`, a failure names "--total-threshold", and without it "total_threshold".
bool diff_options_parse(struct diff_options *options, const struct diff_settings *settings,
			bool as_flags, struct error *err);

struct diff;

NEVER_NULL struct diff *diff_create(const struct diff_options *options);
void diff_destroy(struct diff *diff); // Accepts NULL.
size_t diff_bytes(const struct diff *diff); // Of memory, with what adding a slice needs at its end.
size_t diff_bytes_to_conclude(const struct diff *diff); // The most that it will then hold.

static inline void diff_release(struct diff **diff)
{
	diff_destroy(*diff);
}

// Adds one of a side's `runs`, which are taken to have done equal work. After a failure of this or
// of the other two that add, the diff is good only for diff_destroy().
bool diff_add_run(struct diff *diff, enum diff_side side, const struct profile *run, size_t runs,
		  struct error *err);

// Cuts a side's range into slices at round times, and returns how many. Slice n is from cuts[n] to
// cuts[n + 1], but the first and the last also take what lies beyond. The cuts last as long as the
// diff.
size_t diff_cut_range(struct diff *diff, enum diff_side side, int64_t since, int64_t until,
		      const int64_t **cuts);
// Then add either all of that range with its times, or each slice, which needs none.
bool diff_add_range(struct diff *diff, enum diff_side side, const struct profile *range,
		    struct error *err);
bool diff_add_slice(struct diff *diff, enum diff_side side, size_t slice,
		    const struct profile *profile, struct error *err);

// Before diff_add_slice(), a slice's samples may come in runs whose stacks are kept apart.
// `profile` has the rest of what they refer to, and a sample of each of their events.
// diff_add_slice() then passes over its samples.
struct diff_run {
	const struct profile *profile, *code;
	int64_t code_id; // What one id has had stays as it is, for as long as the diff lasts.
	const struct profile_sample *samples;
	size_t count;
};

bool diff_add_to_slice(struct diff *diff, enum diff_side side, size_t slice,
		       const struct diff_run *run, struct error *err);

enum diff_verdict diff_conclude(struct diff *diff);

struct diff_format {
	const char *name, *extension, *content_type;
	// Use diff_write(). It may stop once `out` is past `limit`.
	void (*write)(const struct diff *diff, size_t limit, struct buf *out);
};

// Appends to `out`. Fails with EFBIG if that would then hold more than `limit` bytes.
bool diff_write(const struct diff *diff, const struct diff_format *format, size_t limit,
		struct buf *out, struct error *err);

// NULL means *err is set, and lists the names.
const struct diff_format *diff_format_named(const char *name, struct error *err);
const struct diff_format *diff_format_for_path(const char *path); // Or NULL.
