// What a database must do for the store. It keeps rows of opaque bytes, so that all engines share
// one way of packing, rolling up and adding up: docs/storage.md describes it.
//
// Any thread may call these. Reads never hold up writes, and a visitor may itself read. A row's
// pointers last while its visitor runs. A visitor that returns false ends the call with its *err.
// err->code is ENOSPC for a full disk, EAGAIN for a server that cannot be reached, and else EIO.
#pragma once

#include "base/clock.h"
#include "tools/collector/store.h"

#define ENGINE_TIERS 4
#define ENGINE_MAX_MARK (INT64_C(1) << 40)
#define ENGINE_NO_SUCH_NAME "no snapshot is kept under the name \"%.200s\""
// What a named snapshot counts for beyond its file, so that tiny ones are bounded too.
#define ENGINE_NAMED_OVERHEAD ((int64_t)(8 * KIB))

// A regular snapshot is in one bucket of each tier: that of its source, in which it starts. Buckets
// start at multiples of their width.
static inline int64_t engine_width(int tier)
{
	return (const int64_t[ENGINE_TIERS]){ 2 * MINUTE, 10 * MINUTE, HOUR, 6 * HOUR }[tier];
}

// Where collectors race, two rows may have one id. Each is then a row like any other to scan() and
// tally(), and the store uses one. All other calls show only one of them.
struct engine_snapshot {
	struct store_entry entry; // Its `bytes` are those of the upload. start <= end; both >= 0.
	const char *name, *reason; // The name is empty unless it is a named snapshot.
	int64_t source; // A hash of its labels. Never negative.
	int64_t mark; // Random, from 1 to ENGINE_MAX_MARK.
	int64_t dictionary; // Which holds its stacks, or 0 if the data is a whole file.
	const void *data;
	size_t size;
	bool added; // Set by write(): no row had its id.
};

// A part of a dictionary. One collector writes each dictionary, with rising numbers.
struct engine_chunk {
	int64_t dictionary, number; // Both above 0.
	int64_t last_use; // Its collector writes no snapshot that refers to it after this time.
	const void *data;
	size_t size;
};

// The rows of one bucket, added up.
struct engine_tally {
	int64_t source, start;
	int64_t digest; // The sum of their marks.
	int64_t first, last; // The earliest start, and the latest end.
	int64_t last_received;
	bool rolled; // A rollup with this digest is stored.
	bool expiring; // Retention has begun to remove its rows, so it is not worth rolling up.
	uint32_t sizes[2]; // For the engine's own use: of that rollup, by enum engine_part.
};

// A summary of the rows that gave `digest`. A bucket may have several: all but the one that matches
// its tally are garbage, which the engine removes when it likes.
struct engine_rollup {
	int tier;
	int64_t source, start, digest;
	int64_t received; // The earliest of its rows. It may be removed when that one is.
	const void *outline, *stacks; // Two parts, since a query reads just one.
	size_t outline_size, stacks_size;
};

enum engine_part { ENGINE_OUTLINE, ENGINE_STACKS };

// Regular snapshots that start in [from, to), and either start at `since` or later or end after it.
struct engine_scan {
	int64_t from, to, since;
	const int64_t *sources; // NULL for all.
	size_t source_count;
};

typedef bool engine_snapshot_visitor(void *context, const struct engine_snapshot *row,
				     struct error *err);
typedef bool engine_chunk_visitor(void *context, const struct engine_chunk *row, struct error *err);
typedef bool engine_rollup_visitor(void *context, const struct engine_rollup *row,
				   struct error *err);
typedef VEC(struct engine_tally) engine_tally_list;

struct engine {
	const struct engine_ops *ops;
	bool shared; // Other collectors may use it at the same time.
	int64_t write_period; // The store gathers uploads for this long between writes.
};

struct engine_ops {
	void (*close)(struct engine *engine);

	// One at a time. On success all is durable, and every collector sees it. No snapshot can
	// be seen before the chunk, which may be NULL. The ids differ. After a failure any of it
	// may be stored or not. It keeps named snapshots within their size, then or at prune().
	bool (*write)(struct engine *engine, const struct engine_chunk *chunk,
		      struct engine_snapshot *snapshots, size_t count, int64_t now,
		      struct error *err);
	bool (*write_rollups)(struct engine *engine, const struct engine_rollup *rollups,
			      size_t count, struct error *err);

	// As store_prune(). It also removes rollups, notes that have expired, and dictionaries that
	// no row refers to or will: this collector may still use those from the id `in_use` up.
	bool (*prune)(struct engine *engine, int64_t now, int64_t in_use, bool *more,
		      struct error *err);

	// In order of their starts.
	bool (*scan)(struct engine *engine, const struct engine_scan *scan,
		     engine_snapshot_visitor *visit, void *context, struct error *err);
	// Visits one row, or fails with ENOENT.
	bool (*get)(struct engine *engine, const uint8_t id[PROFILE_ID_BYTES],
		    engine_snapshot_visitor *visit, void *context, struct error *err);
	// Appends, in any order, the tier's buckets that start in [from, to).
	bool (*tally)(struct engine *engine, int tier, int64_t from, int64_t to,
		      engine_tally_list *out, struct error *err);
	// Visits at most one for each tally, with its digest, in any order. Only `part` is set.
	// The tallies must come from tally(), which gives their sizes.
	bool (*read_rollups)(struct engine *engine, int tier, const struct engine_tally *tallies,
			     size_t count, enum engine_part part, engine_rollup_visitor *visit,
			     void *context, struct error *err);
	// Those whose numbers are above `after`, in order. It need not set last_use.
	bool (*read_chunks)(struct engine *engine, int64_t dictionary, int64_t after,
			    engine_chunk_visitor *visit, void *context, struct error *err);
	// The highest id, or 0. NULL in a shared engine, whose collectors never take one over.
	bool (*last_dictionary)(struct engine *engine, int64_t *id, struct error *err);

	// Each is as the store_ function of its name.
	bool (*list)(struct engine *engine, enum profile_kind kind, int64_t since, int64_t until,
		     store_entry_visitor *visit, void *context, struct error *err);
	bool (*list_names)(struct engine *engine, int64_t limit, store_name_visitor *visit,
			   void *context, struct error *err);
	bool (*list_named)(struct engine *engine, const char *name, int64_t since, int64_t until,
			   store_entry_visitor *visit, void *context, struct error *err);
	bool (*remove_named)(struct engine *engine, const char *name, struct error *err);
	bool (*put_note)(struct engine *engine, const struct store_note *note, struct error *err);
	bool (*list_notes)(struct engine *engine, const char *topic, int64_t now,
			   store_note_visitor *visit, void *context, struct error *err);
	struct store_status (*status)(struct engine *engine);
};

// The config's max_named_bytes is already at most half of max_bytes. NULL means *err is set.
struct engine *sqlite_engine_open(const struct store_config *config, struct error *err);
struct engine *clickhouse_engine_open(const struct store_config *config, struct error *err);
