// --output-flamegraphs: a folded file and a page for each interval, named and laid out as
// gProfiler's are. For one thread at a time.
#pragma once

#include "profile/profile.h"

#define GPROFILER_MAX_FILES 100000

struct gprofiler_files;

// Takes on the files that earlier runs left in the folder. It never touches gProfiler's own.
NEVER_NULL struct gprofiler_files *gprofiler_files_create(int dir, size_t cap);
void gprofiler_files_destroy(struct gprofiler_files *files); // Accepts NULL.

// Writes both, points the links at them, and deletes the oldest pairs beyond the cap.
bool gprofiler_files_add(struct gprofiler_files *files, int dir, const struct profile *profile,
			 struct error *err);
