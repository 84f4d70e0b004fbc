// Decides which file a mapping was of. A wrong name is worse than none, so a file is used only on
// evidence: its inode and age, or its build id.
#pragma once

#include "symbols/module.h"

// What is known about a recording.
struct origin {
	bool same_host; // Its pids and inodes may be this machine's.
	int64_t ended; // Unix nanoseconds, or 0.
	struct pins *pins; // Or NULL.
};

// perf before 5.11 pads every id to 20 bytes.
bool build_id_matches(const struct build_id *recorded, const struct build_id *real);

// The id that may be shown for a file that was not found.
const struct build_id *claim_build_id(const struct file_claim *claim);

// Whether other files may answer to the claim as well, as snapshots of one do on btrfs.
bool claim_is_ambiguous(const struct file_claim *claim, const struct located *file);

// Finds and opens the file. Returns `known`, which may be NULL, if that is the file; a new module;
// or NULL. It clears claim->listed_id on finding that to be another file's.
struct module *identify_file(struct workshop *shop, const struct origin *origin,
			     struct file_claim *claim, const struct witness *witness,
			     struct module *known);
