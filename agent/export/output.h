// --output: a file for each snapshot. For one thread at a time.
#pragma once

#include "agent/export/encoding.h"

struct output_dir;

// Creates the folder if need be. A cap of 0 is none.
struct output_dir *output_dir_create(const char *path, uint64_t cap, struct error *err);
// From now on, regular snapshots are also kept as in gprofiler.h.
void output_dir_keep_flamegraphs(struct output_dir *output, size_t count);
void output_dir_destroy(struct output_dir *output); // Accepts NULL.

void output_dir_store(struct output_dir *output, struct encoding *encoding);
// Appends the name of the file that a profile gets.
void output_append_name(struct buf *name, const struct profile *profile);
// Counts snapshots that were lost on their way here.
void output_dir_count_lost(struct output_dir *output, enum drop_reason reason, uint64_t count,
			   const char *detail);

struct tally output_dir_tally(const struct output_dir *output);
