// The label `span` of a sample: the names of the spans of its host that hold its time. Where spans
// overlap it is all their names, in order and joined by SPAN_SEPARATOR, so a sample counts once.
#pragma once

#include "profile/profile.h"

#define SPAN_LABEL "span"
#define SPAN_SEPARATOR " \xe2\x88\xa9 " // The sign for an intersection.
#define SPAN_LABELS_MAX 4096 // Spans of one profile. Later ones label nothing.

// From here until the next edge, the same spans are open.
struct span_edge {
	const char *host; // One of the profile's strings, so pointers compare; or NULL.
	int64_t time;
	char *value; // NULL until it is asked for.
};

struct span_labels {
	const struct profile *profile;
	VEC(const char *) hosts; // Of each span.
	VEC(struct span_edge) edges;
};

// Borrows the profile, which must not change until span_labels_deinit().
struct span_labels span_labels_over(const struct profile *profile);
void span_labels_deinit(struct span_labels *labels);

// NULL for a sample that is in no span, or has the label already. Samples between the same two
// edges get the same pointer, which lasts until span_labels_deinit(). The answer holds from the
// sample's time up to *until.
const char *span_labels_find(struct span_labels *labels, const struct profile_sample *sample,
			     int64_t *until);
