// The node's recent snapshots, in its state folder. The last piece may be the open window so far,
// which stays in memory until a longer one or the closed window replaces it. For any thread. Times
// are Unix nanoseconds.
#pragma once

#include "base/buf.h"

#define HISTORY_FOLDER "history"
#define HISTORY_HELD_FOLDER "held"
#define HISTORY_MAX_MEMORY (8 * (int64_t)MIB) // For what could not be written.

struct history;

struct history_config {
	const char *state_dir;
	int64_t age, size; // Older pieces, and the oldest past the size, are deleted.
	int64_t held_size; // For those of them that history_tidy() is told to hold.
	uint32_t rules; // Stands for --include and --exclude. Files made under others are deleted.
};

struct history_piece {
	int64_t start, end;
	int64_t wall_offset; // Under which it was stamped; 0 if it is from an earlier run.
};

// Start one with since, until and wall_offset, and the rest zero.
struct history_cursor {
	int64_t since, until;
	// Unless it is 0, pieces are moved by any step of the clock between their offset and this.
	int64_t wall_offset;
	uint64_t next;
};

struct history_stats {
	int64_t start; // Of the oldest piece; 0 for none.
	int64_t bytes, held_bytes, memory_bytes;
	uint64_t failures;
};

// Lists what earlier runs left. A folder that cannot be made is only a warning.
NEVER_NULL struct history *history_create(const struct history_config *config);
void history_destroy(struct history *history); // Accepts NULL.

// Takes the bytes, and touches no disk.
void history_add(struct history *history, struct history_piece piece, bool closed,
		 struct buf bytes);
// Writes what was added and deletes what is past the limits, but keeps aside what ends after
// `hold`, a CLOCK_MONOTONIC time. One call at a time.
void history_tidy(struct history *history, int64_t hold);

// Finds the next piece that meets the cursor's window, and replaces `bytes` by it, or by nothing if
// it cannot be read. Its times must be moved by *shift. False means that there is no more.
bool history_read(struct history *history, struct history_cursor *cursor, struct buf *bytes,
		  int64_t *shift);
// The bytes of all that the cursor would read.
int64_t history_measure(struct history *history, const struct history_cursor *cursor);

struct history_stats history_stats(struct history *history);
