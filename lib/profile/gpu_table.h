// Ranks the jobs of a profile that has been through --gpu, with the stacks behind each.
#pragma once

#include "profile/profile.h"

// Each appends nothing for any other profile. `rows` is 0 for all.

// Ends with an empty line.
bool gpu_table_write(const struct profile *profile, size_t rows, struct buf *out,
		     struct error *err);
// Appends members to an open JSON object, the first with a comma unless the object is empty.
bool gpu_table_write_json(const struct profile *profile, size_t rows, struct buf *out,
			  struct error *err);
