// Walks the records of a perf.data file in memory, in file or pipe mode, compressed or not.
#pragma once

#include "base/buf.h"
#include "perfdata/layout.h"
#include "perfdata/record.h"

// perf's own: no record after it is older than all those before the previous one.
#define RECORD_FINISHED_ROUND 68

struct perf_reader {
	struct perf_header *header; // Borrowed. In pipe mode it grows as records are read.
	struct cursor file; // Ends where the records do.
	bool pipe;
	size_t offset; // In the file, of the latest record or of the compressed block that held it.
	uint64_t unknown_records;
	size_t trailing_text; // Bytes of perf's messages that were saved after a pipe's records.
	struct error flaw; // The first damage that was met; the code is 0 if none.
	struct error layout_flaw;

	// One zstd stream runs through all the compressed records, and records span them.
	struct ZSTD_DCtx_s *zstd;
	struct cursor packed;
	struct buf plain;
	size_t plain_pos;
	bool zstd_has_more, zstd_failed;
};

struct perf_record {
	const uint8_t *data;
	bool transient; // It lasts only until the next call. Otherwise it lies in the file.
	bool after_damage; // Records were passed over just before it.
};

// Borrows the bytes. See perf_layout_read() for the header.
bool perf_reader_init(struct perf_reader *reader, const uint8_t *data, size_t size,
		      struct perf_header *header, struct error *err);
// For the files of bare records that `perf record --threads` puts beside the one with the header.
void perf_reader_init_bare(struct perf_reader *reader, const uint8_t *data, size_t size,
			   struct perf_header *header);
void perf_reader_deinit(struct perf_reader *reader); // Accepts all zeros.

// The next of the kernel's records, or FINISHED_ROUND. False at the end. Past damage it goes on
// from the next place that reads as records, and the flaw is set.
bool perf_reader_next(struct perf_reader *reader, struct perf_record *record);

// Notes damage at the latest record, unless some is noted already.
void perf_reader_complain(struct perf_reader *reader, const char *problem);
