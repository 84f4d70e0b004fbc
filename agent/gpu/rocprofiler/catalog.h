// The counters of one GPU. Each is a register of a hardware block, or a formula over others.
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct counter {
	char *name, *block, *formula; // One of the last two is empty, or both for a constant.
	uint64_t id; // The backend's.
	uint32_t block_registers; // How many its block counts at once, if known.
	bool needs_index; // It can be asked for only through a formula.
};

struct counter_catalog {
	VEC(struct counter) counters;
};

// NULL if it has one of that name already. The texts are copied, and may be NULL.
struct counter *counter_catalog_add(struct counter_catalog *catalog, const char *name,
				    const char *block, const char *formula);
void counter_catalog_deinit(struct counter_catalog *catalog);
const struct counter *counter_catalog_find(const struct counter_catalog *catalog, const char *name,
					   size_t length);

enum counter_kind {
	COUNTER_SUM, // Grows with time, and its parts in time add up: SQ_WAVES, FETCH_SIZE.
	COUNTER_PEAK, // Grows with time, but is the most or least of several: TA_BUSY_max.
	COUNTER_LEVEL, // A ratio or a constant, or what is not understood: GPU_UTIL.
};

typedef VEC(const struct counter *) counter_list;

// Also adds the registers that it needs to `registers`, where they are not there yet.
enum counter_kind counter_catalog_examine(const struct counter_catalog *catalog,
					  const struct counter *counter, counter_list *registers);
