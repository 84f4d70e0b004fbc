// The labels that the agent gave to processes, as the contexts of a kept recording have them.
#pragma once

#include "context.pb-c.h"
#include "profile/profile.h"

#define KEPT_LABELS_MAX_BYTES (64 * MIB) // Past it, the earlier ones are forgotten.

// All zeros is empty.
struct kept_labels {
	struct strtab sets; // Each is key, value, ..., with a NUL after every text.
	struct map by_process;
};

void kept_labels_deinit(struct kept_labels *kept); // Leaves it empty and usable.
void kept_labels_add(struct kept_labels *kept, const Perfsnap__Context__Labelled *labelled);
void kept_labels_apply(const struct kept_labels *kept, struct profile *profile);
