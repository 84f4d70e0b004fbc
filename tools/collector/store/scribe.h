// Gives stacks their numbers in the dictionary that this collector is writing. For one thread at a
// time.
#pragma once

#include "tools/collector/store/dictionary.h"

struct scribe;

NEVER_NULL struct scribe *scribe_create(void);
// Goes on from a dictionary that was read back whole.
NEVER_NULL struct scribe *scribe_resume(const struct dictionary *stored);
void scribe_destroy(struct scribe *scribe); // Accepts NULL.
size_t scribe_bytes(const struct scribe *scribe); // Of memory.

// For each of the profile's stacks, a digest of all that is in it. This is most of the work, and
// needs no scribe. The caller frees it.
NEVER_NULL uint64_t *scribe_digest(const struct profile *profile);

// For each of the profile's stacks that a sample has, its number. The caller frees it.
NEVER_NULL uint32_t *scribe_number(struct scribe *scribe, const struct profile *profile,
				   const uint64_t *digests);

// Appends a chunk with all that is not known to be stored. False if there is nothing.
bool scribe_write_chunk(struct scribe *scribe, struct buf *out);
void scribe_chunk_stored(struct scribe *scribe); // Of the last one that it wrote.
