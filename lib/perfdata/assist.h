// Decodes the records of perfdata/assist_format.h. Results point into the record.
#pragma once

#include "perfdata/assist_format.h"
#include "perfdata/record.h"

#define ASSIST_RAW_OFFSET 28 // After perf's header, the pid and tid, the time and the raw size.

// Whether a PERF_RECORD_SAMPLE is one of ours.
static inline bool assist_recognize(const uint8_t *record)
{
	size_t size = perf_record_head(record).size;
	uint32_t words[2]; // The raw size and the magic.
	if (size < ASSIST_RAW_OFFSET + sizeof(struct assist_head))
		return false;
	memcpy(words, record + ASSIST_RAW_OFFSET - sizeof(*words), sizeof(words));
	return words[1] == ASSIST_MAGIC && words[0] + ASSIST_RAW_OFFSET + sizeof(uint64_t) == size;
}

// Whether a PERF_RECORD_LOST has no trailer, and so no time, as when it comes before one of ours.
static inline bool assist_wrote_loss(const uint8_t *record)
{
	return perf_record_head(record).size == 3 * sizeof(uint64_t);
}

// These take a record that was recognized.
int64_t assist_time(const uint8_t *record);
uint64_t assist_event(const uint8_t *record); // The id of perf's event, or 0.
// Fills in the sample from whichever of the chain, registers and stack the record has. False if it
// is damaged, or of a later version.
bool assist_decode(const uint8_t *record, unsigned *kind, struct perf_sample *out);

// The first of the range that a kind, or a section's type, is in.
static inline unsigned assist_range(unsigned number)
{
	return number & ~0xffU;
}

// The first section of this type; empty, with NULL data, if there is none.
struct cursor assist_section(const struct perf_sample *sample, uint32_t type);
