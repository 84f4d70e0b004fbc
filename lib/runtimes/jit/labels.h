// The sites of generated code, as the folder takes them.
#pragma once

#include "base/cursor.h"
#include "runtimes/jit/author.h"
#include "runtimes/jit/steps.h"
#include "symbols/sites.h"

#define LABELS_MODULE "[jit]"

struct label {
	struct site *site;
	enum frame_kind kind;
	bool from_v8;
	const struct way_out *way; // NULL if no unwinding has asked for one.
};

// What is at an address: a label, or else why there may be none.
struct sight {
	const struct label *label;
	enum jit_problem problem;
};

struct labels {
	struct sites sites; // Its map leads to labels, by any key.
};

void labels_init(struct labels *labels);
void labels_deinit(struct labels *labels);

static inline const struct label *labels_find(const struct labels *labels, uint64_t key)
{
	return map_get_pointer(&labels->sites.by_offset, key);
}

// It lasts until the sites are cleared.
NEVER_NULL const struct label *labels_add(struct labels *labels, uint64_t key,
					  struct jit_name *name, const struct way_out *way);

// The stored form of a label, for notes. NULL if it is damaged.
void labels_encode(const struct labels *labels, const struct label *label, struct buf *out);
const struct label *labels_decode(struct labels *labels, uint64_t key, struct cursor bytes);
