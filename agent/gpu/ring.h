// The ring of records in shared memory, which has one writer and one reader at a time.
#pragma once

#include "agent/gpu/shared.h"

// False if there is no room.
bool gpu_ring_write(struct gpu_shared *shared, const struct gpu_record *record, const void *text);

// Copies out the next record before `head`. False at the end. If the ring makes no sense, what is
// left of it is skipped, and counted as one dropped reading.
bool gpu_ring_read(struct gpu_shared *shared, uint32_t head, struct gpu_record *record,
		   char text[GPU_MAX_TEXT]);
