// What a recording says about itself: its events, its host, its files' build ids and its clock.
// In file mode this comes from the header and the feature sections, in pipe mode from records.
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "base/intern.h"
#include "base/map.h"

#define PERF_MAX_EVENTS 1024
#define PERF_MAX_BUILD_IDS 1000000
#define PERF_BUILD_ID_BYTES 20

// The part of a perf_event_attr that shapes records. It has no padding, so that it can be interned.
struct perf_event {
	uint64_t config, period; // period is a frequency where by_frequency is set.
	uint64_t sample_type, read_format, branch_sample_type, user_registers;
	uint32_t type;
	uint8_t by_frequency, sample_id_all, no_user_chain, monotonic;
	char name[128];
};

struct perf_build_id {
	uint8_t size; // 0: none.
	uint8_t bytes[PERF_BUILD_ID_BYTES];
};

// All zeros is an empty header.
struct perf_header {
	VEC(struct perf_event) events;
	struct map event_by_id; // To the position in events, plus 1.
	bool events_changed; // Set here, for the caller to clear.

	char hostname[128], kernel_release[128], perf_version[64], arch[32];
	uint32_t cpus;
	bool has_wall_offset;
	int64_t wall_offset; // Unix time less the recording's clock, when it began.
	bool is_directory; // The samples are in files beside this one.
	uint64_t data_offset; // In file mode.

	// perf's table has one id for each path, read from whatever was there when it ended.
	struct strtab build_id_paths;
	VEC(struct perf_build_id) build_ids;
};

void perf_header_deinit(struct perf_header *header); // Leaves it empty and usable.

// `attr` holds a perf_event_attr of any size, and `ids` the u64 ids that its records carry.
bool perf_header_add_event(struct perf_header *header, struct cursor attr, struct cursor ids,
			   struct error *err);
// False if the section is damaged. A feature that we do not use is passed over.
bool perf_header_add_feature(struct perf_header *header, uint64_t feature, struct cursor section);
// Takes a HEADER_BUILD_ID record, or one entry of that feature.
bool perf_header_add_build_id(struct perf_header *header, struct cursor *entries);
// Names the event that has this id.
void perf_header_name_event(struct perf_header *header, uint64_t id, struct cursor name);

// NULL if the table lacks the path.
const struct perf_build_id *perf_header_build_id(const struct perf_header *header,
						 const char *path);
