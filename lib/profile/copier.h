// Copies rows from one profile's tables to another's, each once and only when asked for.
#pragma once

#include "profile/profile.h"

#define COPIER_MOST_LABELS "*" // In `keep`: all but those of tasks and of wakers.

struct copier {
	const struct profile *from;
	struct profile *to;
	bool no_inline;
	// No two stacks that it copies are equal, nor is one equal to any in `to`. They are then
	// added without a search, which is most of the time, and profile_stack() will not find
	// them.
	bool distinct;
	// NULL, or the only labels that threads and lasting label sets keep: see struct merge_link.
	const char *const *keep;
	// For each id in `from`, one more than its id in `to`, or 0 if it has not been copied.
	uint32_t *strings, *label_sets, *lasting_sets, *functions, *frames, *stacks, *threads;
	VEC(uint32_t) pending;
};

// `from` must not change until copier_deinit().
struct copier copier_over(const struct profile *from, struct profile *to, bool no_inline);
void copier_deinit(struct copier *copier);

bool copier_keeps(const struct copier *copier, const char *key);

// Each takes an id in `from` and returns one in `to`.
uint32_t copier_string(struct copier *copier, uint32_t string);
uint32_t copier_label_set(struct copier *copier, uint32_t set);
uint32_t copier_frame(struct copier *copier, uint32_t frame);
uint32_t copier_stack(struct copier *copier, uint32_t stack);
uint32_t copier_lasting_labels(struct copier *copier, uint32_t set); // See wait_lasting_labels().
// These two add the labels of `from` as a whole: to the set, and to the thread's process.
uint32_t copier_inherited_labels(struct copier *copier, uint32_t set);
uint32_t copier_thread(struct copier *copier, uint32_t thread);
