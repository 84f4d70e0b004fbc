// Finds the times when a profile's load stood well above its usual level, and what set each apart.
// docs/cli.md gives the method.
#pragma once

#include "profile/tree.h"

#define SPIKES_MAX 100
#define SPIKE_CAUSES 5

// Levels are in the spikes' unit. Names last as long as the spikes.
struct spike_cause {
	const char *process; // With any groups before it.
	const char *function; // NULL in a list of processes.
	double level, baseline; // Within the spike, and outside all spikes.
};

struct spike_causes {
	struct spike_cause items[SPIKE_CAUSES]; // The largest rise first.
	size_t count;
};

struct spike {
	int64_t since, until;
	double level, peak;
	struct spike_causes processes, functions; // Functions are by their own time.
	uint32_t node; // The deepest in the tree that holds half of the rise; or 0.
};

struct spikes {
	struct tree tree;
	const char *unit; // "CPUs", "threads" for waits, or one such as "samples/s".
	int64_t step; // Of time.
	double baseline, threshold;
	size_t found;
	VEC(struct spike) list; // The largest of those found, in order of time.
	struct arena names;
};

// Borrows the profile. options->rows limits the list. Fails with EINVAL if the samples have no
// times or span too little. Call spikes_deinit() even after a failure.
bool spikes_init(struct spikes *spikes, const struct profile *profile,
		 const struct output_options *options, struct error *err);
void spikes_deinit(struct spikes *spikes);

// As the writers of output.h.
bool spikes_write(const struct profile *profile, const struct output_options *options,
		  struct buf *out, struct error *err);
bool spikes_write_json(const struct profile *profile, const struct output_options *options,
		       struct buf *out, struct error *err);
