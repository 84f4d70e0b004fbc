// The code objects that BPF has described, and the sites of their instructions.
#pragma once

#include "base/cursor.h"
#include "runtimes/python/format.h"
#include "symbols/sites.h"

#define PYTHON_CODES_BUDGET (8 * MIB) // Past it, those used longest ago are forgotten.
#define PYTHON_SITES_BUDGET (2 * MIB)

// All zeros is an empty table.
struct python_codes {
	struct map by_id;
	size_t bytes;
	uint32_t last_serial;
	int64_t latest;
	struct sites sites;
};

void python_codes_deinit(struct python_codes *codes);
size_t python_codes_bytes(const struct python_codes *codes);

// Takes a PYTHON_CODE section. False if it is damaged.
bool python_codes_add(struct python_codes *codes, struct cursor section, int64_t time);

// A site in codes->sites, which has no name if the code is not known.
NEVER_NULL struct site *python_codes_site(struct python_codes *codes,
					  const struct python_frame *frame, int64_t time);

// These two may free any site. The first forgets the codes that BPF would describe again.
void python_codes_expire(struct python_codes *codes);
void python_codes_limit_sites(struct python_codes *codes);
