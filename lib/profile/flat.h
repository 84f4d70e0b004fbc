// A profile laid out as pprof and OTLP have it: a sample's stack is a list of locations, and a
// location is one address with the calls inlined there. It holds only rows that are used.
#pragma once

#include "profile/measure.h"

#define FLAT_COUNTS_SUFFIX "_samples" // Ends the type of each further column of sample counts.

// There is no load address to give. A mapping that spans all addresses tells pprof that they are
// link-time ones; offsets in a file are added to a start that is made up.
struct flat_mapping {
	uint64_t start, limit;
	uint32_t path, build_id;
	bool named; // Some frame in it has a name.
};

struct flat_location {
	uint64_t address;
	uint32_t mapping; // 0 for none.
	uint32_t kind; // enum frame_kind
	const uint32_t
		*frames; // Innermost first, all with a function. None for an unnamed address.
	size_t frame_count;
};

struct flat {
	struct measure measure; // Of the source. With no event named, every event is shown.
	// The tables. Its samples have no times, are distinct, and refer to `stacks` below. Its
	// processes have the source's own labels too.
	struct profile *profile;
	// Row 0 of each of these is empty.
	VEC(struct flat_mapping) mappings;
	VEC(struct flat_location) locations;
	struct strtab stacks; // Arrays of locations, innermost first.
	struct strtab frame_lists; // For each location.
	VEC(uint32_t) events; // Those to write, with the default first.
};

// Call flat_deinit() even after a failure.
bool flat_init(struct flat *flat, const struct profile *profile,
	       const struct output_options *options, struct error *err);
void flat_deinit(struct flat *flat);

static inline const uint32_t *flat_stack(const struct flat *flat, uint32_t stack, size_t *depth)
{
	*depth = flat->stacks.entries.items[stack].size / sizeof(uint32_t);
	return (const void *)flat->stacks.entries.items[stack].data;
}

// Whether a mapping's path says that it is the kernel's.
bool flat_is_kernel_path(const char *path);
// Whether it looks like a program's, and not a library's or the kernel's.
bool flat_is_program_path(const char *path);
