// Where a span's files go: OUTPUT_ROOT/NAME, kept inside OUTPUT_ROOT whatever NAME is.
#pragma once

#include "base/error.h"

#define PLACE_KEY_BYTES 33

struct place {
	int dir; // Or -1.
	char *path; // Absolute.
	char key[PLACE_KEY_BYTES]; // The same for the same root and name, however the root is
				   // written.
};

// Creates the folders. Call place_deinit() even after a failure.
bool place_init(struct place *place, const char *root, const char *name, struct error *err);
void place_deinit(struct place *place);
