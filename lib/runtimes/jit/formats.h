// The calls between a reader and the two formats.
#pragma once

#include "runtimes/jit/reader.h"

// Each reads a little further. False when it can go no further for now.
bool perf_map_advance(struct reader *reader);
bool jitdump_advance(struct reader *reader, const struct moment *moment);

bool perf_map_describe(struct reader *reader, const struct piece *piece, struct jit_name *name);
bool jitdump_describe(struct reader *reader, const struct piece *piece, uint32_t distance,
		      struct jit_name *name, struct code_copy *copy);

const uint8_t *reader_bytes_at(struct reader *reader, uint64_t offset, size_t size);
// Enters the entry at `offset`, or counts it as damaged. `check` is from reader_check().
void reader_enter(struct reader *reader, uint64_t start, uint64_t size, uint64_t offset,
		  uint32_t check);
uint32_t reader_check(const void *head, size_t size);
// Whether the entry is still the piece's. If not, the file is read afresh after the next look.
bool reader_verify(struct reader *reader, const struct piece *piece, uint32_t check);
