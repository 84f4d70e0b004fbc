// Folds a stream of perf.data files into profiles: read, order, track processes, unwind, name.
// Process state, names and unwind rules stay warm from one file to the next. A file is not a
// profile: records wait in one time-ordered queue, and a profile is a window cut from it.
//
// Times here are on the recording's clock, which for the agent is CLOCK_MONOTONIC. A folder belongs
// to one thread at a time.
#pragma once

#include "profile/profile.h"

// A horizon that leaves the last moments of a file for the next one, whose records may be older.
#define FOLD_HOLD_BACK (INT64_MAX - 1)

// Past these, a profile's further samples are dropped and counted.
#define FOLD_MAX_LIVE_BYTES (128 * MIB)
#define FOLD_MAX_BYTES (16 * GIB)

struct folder;
struct pins;
struct scouts;

struct fold_options {
	bool live; // The recording is being made on this machine now, by the agent.
	bool no_inline; // Read no DWARF: no inlined frames, files or lines.
	// Keep only what folded text shows. Frames that read the same are one, without addresses or
	// lines, and like samples are added up, whatever their times.
	bool names_only;
	bool no_names; // Open no binaries, and leave stacks out. For counting samples.
	bool confined; // Parse binaries in a confined child: see symbols/parser.h.
	size_t symbol_budget; // Bytes for the parser and the caches together; 0 for the default.
	struct pins *pins; // Files that the watcher has pinned, or NULL. Borrowed.
	const char *debuginfod_cache; // A folder; NULL for the library's default.
	// For convert only: where to look for binaries, and kernel symbols, of another machine.
	const char *symfs, *kallsyms;
	struct scouts *scouts; // Or NULL. Borrowed.
	bool keeps_notes; // For folder_take_notes().
};

// Running totals, for metrics.
struct fold_stats {
	uint64_t files, bytes, records, samples;
	uint64_t waits; // That were unwound. They are not among the samples.
	uint64_t lost_records, late_samples;
	uint64_t truncated_stacks;
	uint64_t frames, unnamed_frames;
	uint64_t processes, modules, cache_bytes; // Now.
	uint64_t files_set_aside, parser_restarts;
	int parser_pid;
};

// The usual symbol_budget of a live fold. More CPUs sample more code, and a cache that cannot hold
// the addresses of one window has most of them looked up again in each.
static inline size_t fold_symbol_budget(size_t cpus)
{
	return MAX(cpus, 48) * MIB;
}

struct folder *folder_create(const struct fold_options *options, struct error *err);
void folder_destroy(struct folder *folder); // Accepts NULL.

// Takes what perf's files do not say: the bytes that fold/context.h makes. A context goes in before
// the file that it belongs to.
bool folder_add_context(struct folder *folder, const uint8_t *data, size_t size, struct error *err);

// Maps a regular file and folds its records that are older than `horizon`; later ones wait for the
// next call. INT64_MAX folds them all. fd is borrowed for this call. On failure all that was
// readable has been folded, and *err gives the offset of the damage.
bool folder_add_fd(struct folder *folder, int fd, int64_t horizon, struct error *err);
// The same for bytes in memory. `written` is when the recording ended, in Unix nanoseconds, or 0.
bool folder_add_bytes(struct folder *folder, const uint8_t *data, size_t size, int64_t written,
		      int64_t horizon, struct error *err);
// The same for the folder that `perf record --threads` writes, and its files "data" and "data.N".
bool folder_add_directory(struct folder *folder, int dir, struct error *err);

// What has been read from the processes since the last call, for the context of the recording that
// was last added. The caller owns it.
struct buf folder_take_notes(struct folder *folder);

// Whether these are the first bytes of a perf.data file, of any age or byte order.
bool folder_recognize(const uint8_t *data, size_t size);

// Whether records were lost since the last context with processes, or that is old, so that another
// is needed.
bool folder_wants_processes(const struct folder *folder);

// Folds the waiting records that are older than `end`, and returns the window [start, end). Its
// times are moved to the wall clock by adding `wall_offset`. Samples older than `start` came late:
// they are moved to it and counted. The caller owns the result.
NEVER_NULL struct profile *folder_cut(struct folder *folder, int64_t start, int64_t end,
				      int64_t wall_offset);

// The same, but it returns a copy and leaves the window open. The next cut may not end before
// `end`.
NEVER_NULL struct profile *folder_peek(struct folder *folder, int64_t start, int64_t end,
				       int64_t wall_offset);

// Returns a profile with nothing but the processes that have been sampled since the last cut.
NEVER_NULL struct profile *folder_list_processes(const struct folder *folder);

// Returns all that has been folded since the last cut, with the recording's own times and host.
NEVER_NULL struct profile *folder_finish(struct folder *folder);

struct fold_stats folder_stats(const struct folder *folder);
