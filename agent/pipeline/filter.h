// Chooses what is profiled: --include, --exclude, and the annotations of pods.
#pragma once

#include "agent/labels/label.h"
#include "base/options.h"
#include "profile/profile.h"

#define FILTER_MAX_RULES 256

struct filter; // Immutable.

// Whether samples have a label of their own by this key, of `length` bytes.
bool filter_is_sample_label(const char *key, size_t length);

// Each rule is a selector. It may test samples' own labels, `host`, `labels` (KEY=VALUE), and the
// labeller's `keys`, which are borrowed and may be NULL. Any other key is refused, since a misspelt
// one would let through what it was meant to keep back. NULL means *err is set, and names the flag.
struct filter *filter_create(const text_list *include, const text_list *exclude,
			     const text_list *labels, const struct label_texts *keys,
			     struct error *err);
void filter_destroy(struct filter *filter); // Accepts NULL.

bool filter_has_rules(const struct filter *filter);
// Whether filter_apply() would keep a process's series that has this set of labels.
bool filter_keeps_series(const struct filter *filter, const struct profile *profile,
			 uint32_t labels, struct standing standing);

// Takes the profile, and returns one with only the samples that are admitted, and match an include
// rule, if there are any, and no exclude rule. No string that only the others used is left in it.
// Samples that cannot be judged are dropped too, and counted as the loss "unlabelled_samples".
// `standings` may be NULL.
NEVER_NULL struct profile *filter_apply(const struct filter *filter, struct profile *profile,
					const struct standings *standings);
