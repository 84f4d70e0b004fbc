// Reads tenants' files by way of an opener, so that a hung mount costs one wait, and keeps the last
// few pages. It belongs to one thread at a time.
#pragma once

#include "base/buf.h"
#include "symbols/opener.h"

#define PAGES_BYTES (128 * KIB) // Of each of a file's.
#define PAGES_OF_FILES 16
#define PAGES_MEMORY_BYTES (4 * KIB) // Of each of a process's, whose neighbours may not be mapped.
#define PAGES_OF_MEMORY 128

// A file as it was when it was last looked at.
struct paged_file {
	int fd; // O_PATH, and borrowed.
	uint64_t serial; // Differs for each file, and after its contents have been replaced.
	uint64_t device, size;
	struct buf tail; // What will follow: see unflushed.h.
	bool is_memory; // It is /proc/PID/mem.
	bool failed; // It is not tried again until this is cleared.
};

// Zeros and an opener make an empty one.
struct pages {
	struct opener *opener;
	struct page *kept[PAGES_OF_FILES + PAGES_OF_MEMORY];
	struct buf joined;
	uint64_t timeouts;
};

void pages_deinit(struct pages *pages);
size_t pages_bytes(const struct pages *pages);

static inline uint64_t paged_file_end(const struct paged_file *file)
{
	return file->size + file->tail.size;
}

// The bytes, which last until the next call. NULL unless all of them can be had.
const uint8_t *pages_read(struct pages *pages, struct paged_file *file, uint64_t offset,
			  size_t size);
