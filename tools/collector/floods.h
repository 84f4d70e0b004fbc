// Refuses an upload whose labels would swell the store's dictionary and every list of labels.
#pragma once

#include "profile/profile.h"

#define FLOOD_MAX_KEYS 512
#define FLOOD_MAX_KEY_BYTES 512
#define FLOOD_MAX_VALUES 10000 // Of one key.
#define FLOOD_MAX_SETS 50000

// Fails with EFBIG. The labels that tell one wait from another do not count, as the agent bounds
// them and rollups do not keep them.
bool flood_check(const struct profile *profile, struct error *err);
