// The frames that --group-by puts at the root of each stack.
#pragma once

#include "profile/profile.h"

#define GROUPING_MAX_KEYS 16
#define UNKNOWN_NAME "[unknown]"

struct grouping {
	char *text;
	const char *keys[GROUPING_MAX_KEYS + 1]; // Outermost first.
	size_t count;
};

// `list` has commas between its keys, and may be NULL. With `with_process`, "process" comes last
// unless the list places it. Call grouping_deinit() even after a failure.
bool grouping_init(struct grouping *grouping, const char *list, bool with_process,
		   struct error *err);
void grouping_deinit(struct grouping *grouping);

// Appends a sample's frame for one key: the bare name for "process", and otherwise "key=value".
// Besides the labels of selector_sample_label(), the key may be "event".
void grouping_append_name(const struct profile *profile, const struct profile_sample *sample,
			  const char *key, struct buf *out);

// Folded text does not say whether its first frame is a process or a function. It is read as both:
// the process's name, and a marker at the root of the stack. An output that shows the process
// leaves out that marker, which this recognises.
bool grouping_repeats_process(const struct profile *profile, uint32_t thread, uint32_t stack);
