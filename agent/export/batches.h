// A snapshot as Pyroscope and Parca take it: a pprof for each event and set of labels, gathered
// into requests of a bounded size.
#pragma once

#include "agent/export/receiver.h"

#define BATCH_MAX_SERIES 256

struct batch_label {
	const char *name, *value;
};

struct batch_series {
	const struct batch_label *labels; // The first is __name__.
	size_t label_count;
	const uint8_t *pprof; // Gzipped.
	size_t size;
};

// One of our labels, and its name in the backend.
struct batch_name {
	const char *ours, *theirs;
};

// A label that every series has: failing the label `from`, it has the value `otherwise`.
struct batch_default {
	const char *name, *from, *otherwise;
};

struct batch_dialect {
	const char *cpu_name; // The __name__ of CPU time. Other events have their own.
	const struct batch_name *names; // Ends with NULL.
	const struct batch_default *defaults; // Likewise.
	size_t max_labels;
	unsigned shape; // Of enum shape_flag.
	// Appends a request's body. What it makes may live in the arena.
	bool (*pack)(const struct batch_series *series, size_t count, struct arena *arena,
		     struct buf *out, struct error *err);
};

bool batches_encode(const struct profile *profile, const struct backend *backend,
		    const struct batch_dialect *dialect, body_list *bodies, struct error *err);
