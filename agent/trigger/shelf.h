// Keeps named copies in the state folder, for an agent that has no destination. For any thread; it
// waits for the disk.
#pragma once

#include "profile/profile.h"

#define SHELF_FOLDER "snapshots"

struct shelf;

// The folder is made when it is first needed. Past `cap` bytes, unless that is 0, the oldest are
// deleted.
NEVER_NULL struct shelf *shelf_create(const char *state_dir, uint64_t cap);
void shelf_destroy(struct shelf *shelf); // Accepts NULL.

// Logs where the profile is, or why it is not.
void shelf_store(struct shelf *shelf, struct profile *profile);
