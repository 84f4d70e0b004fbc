// Reads the snapshots that share a name as one profile.
#pragma once

#include "tools/collector/store.h"

// Like store_scan_named(), but no sample comes twice: where copies from one host overlap in time,
// only the latest arrival gives samples.
bool named_scan(struct store *store, const char *name, int64_t since, int64_t until,
		store_profile_visitor *visit, void *context, struct error *err);
