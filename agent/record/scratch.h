// The private folder that one perf writes into. A file leaves it as an open descriptor with no
// name, so perf cannot overwrite it, and it is gone once that is closed, even by a crash.
#pragma once

#include "base/buf.h"

#define SCRATCH_LIVE_NAME "perf.data"

struct scratch {
	char *path;
	int dir; // Locked for as long as the folder is in use.
	struct buf header; // What precedes the records in this perf's files.
};

// Makes a new folder inside `parent`, after removing those that dead agents left there.
struct scratch *scratch_create(const char *parent, struct error *err);
void scratch_destroy(struct scratch *scratch); // Accepts NULL. Removes the folder.

int64_t scratch_live_bytes(const struct scratch *scratch);

// Takes out the oldest file that perf has finished; -1 if there is none.
int scratch_take_finished(struct scratch *scratch);

// Call it before the first rotation: only the first live file starts with a header.
void scratch_save_header(struct scratch *scratch);
// Once perf is dead, takes out its live file and makes that readable up to its last whole record.
// *age is how long ago it was last written. Returns -1 if there is nothing to read.
int scratch_take_unfinished(struct scratch *scratch, int64_t *age);
