// Opens binaries and debug files for reading, and waits only so long for each.
#pragma once

#include "base/buf.h"
#include "symbols/locate.h"
#include "symbols/opener.h"

struct finder {
	struct opener *opener; // Borrowed.
	uint64_t timeouts;
};

struct found {
	struct located file;
	int readable;
	struct finder *finder;
	uint64_t lane;
};

#define FOUND_NOTHING                         \
	{                                     \
		.file.fd = -1, .readable = -1 \
	}

void found_release(struct found *found); // Closes the descriptors that were not taken.

// Paths to try in turn, each under a root. All zeros is an empty list.
struct places {
	struct buf texts;
	size_t next;
	const char *root, *path; // Of the place that finder_next() found last.
};

void places_add(struct places *places, const char *root, const char *fmt, ...) PRINTF(3, 4);
// Adds FOLDER/.build-id/ab/cdef...SUFFIX, if there is an id.
void places_add_id(struct places *places, const char *root, const char *folder,
		   const struct build_id *id, const char *suffix);
void places_deinit(struct places *places);

// Each releases *out first, and is false if there is no such file or it did not open in time.
bool finder_mapped(struct finder *finder, const struct file_claim *claim,
		   const struct witness *witness, bool any_root, struct found *out);
bool finder_next(struct finder *finder, uint64_t lane, struct places *places, struct found *out);
// Borrows file->fd.
bool finder_reopen(struct finder *finder, uint64_t lane, const struct located *file,
		   struct found *out);
