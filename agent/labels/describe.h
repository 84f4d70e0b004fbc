// Works out a process's labels from what is known of it. It reads no file.
#pragma once

#include "agent/labels/catalog.h"
#include "agent/labels/census.h"
#include "agent/labels/config.h"

struct describer {
	const struct labels_config *config;
	struct catalog *catalog;
	bool version_1; // A sample's cgroup does not tell everything.
	bool starting; // The API may yet say that a pod has opted out.
};

struct clues {
	const char *name, *cgroup; // Either may be NULL.
	bool of_kernel;
	const struct traits *own; // Or NULL, and then:
	const struct traits *inherited; // Those of its nearest known ancestor, or NULL.
};

struct description {
	struct label_texts values;
	const char *cgroup; // Or NULL.
	struct standing standing;
};

// Returns the bits of the labels about which the place may be wrong.
uint32_t describe_place(const struct describer *describer, const struct clues *clues,
			struct place *out);

// The texts are the clues', or in the arena.
void describe_process(const struct describer *describer, const struct clues *clues,
		      struct arena *arena, struct description *out);
