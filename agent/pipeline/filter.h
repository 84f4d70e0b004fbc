// Chooses what is profiled: --include and --exclude.
#pragma once

#include "base/options.h"
#include "profile/profile.h"

#define FILTER_MAX_RULES 256

struct filter; // Immutable.

// Whether samples have a label of their own by this key, of `length` bytes.
bool filter_is_sample_label(const char *key, size_t length);

// Each rule is a selector. It may test samples' own labels, `host`, and `labels` (KEY=VALUE); any
// other key is refused, since a misspelt one would let through what it was meant to keep back.
// NULL means *err is set, and names the flag.
struct filter *filter_create(const text_list *include, const text_list *exclude,
			     const text_list *labels, struct error *err);
void filter_destroy(struct filter *filter); // Accepts NULL.

// Whether filter_apply() would keep a process's series. `own` is key, value, ..., NULL, and `host`
// and `labels` (KEY=VALUE) are the machine's.
bool filter_keeps_process(const struct filter *filter, const char *const *own, const char *host,
			  const text_list *labels);

// Takes the profile, and returns one with only the samples that match an include rule, if there are
// any, and no exclude rule. No string that only the others used is left in it. Samples that cannot
// be judged are dropped too, and counted as the loss "unlabelled_samples".
NEVER_NULL struct profile *filter_apply(const struct filter *filter, struct profile *profile);
