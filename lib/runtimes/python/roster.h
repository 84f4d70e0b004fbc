// BPF's list of the processes that run CPython.
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "runtimes/python/layout.h"

struct assist;

struct roster { // Belongs to one thread at a time.
	int map; // Borrowed.
	size_t added; // Since the latest sweep.
	bool sweeping;
	struct map alive; // Hashes of the images that the sweep has met.
};

// Also gives BPF the layouts.
bool roster_init(struct roster *roster, const struct assist *assist, struct error *err);
void roster_deinit(struct roster *roster);

// False if there is no room.
bool roster_add(struct roster *roster, const struct python_image *image,
		const struct python_instance *instance);

// Nothing says when the last fork of a process has gone, so from time to time all are counted.
bool roster_needs_sweep(const struct roster *roster);
void roster_begin_sweep(struct roster *roster);
void roster_mark(struct roster *roster, const struct python_image *image);
// With `complete`, removes those that were neither marked nor added meanwhile.
void roster_end_sweep(struct roster *roster, bool complete);
