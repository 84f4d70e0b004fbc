// What the parts of the ClickHouse engine share. docs/clickhouse.md describes the tables.
#pragma once

#include <inttypes.h>
#include <pthread.h>

#include "tools/collector/store/clickhouse/link.h"
#include "tools/collector/store/engine.h"

// One statement asks for at most this many rows by key, and for this much data unless one has more.
#define PAGE_ROWS 2048
#define PAGE_BYTES ((int64_t)(16 * MIB))
#define FOR_LARGE_ROWS " SETTINGS max_block_size = 256"

// The tables that are partitioned by slot, in the order in which one is dropped.
enum slot_table { SLOT_ENTRIES, SLOT_IDS, SLOT_PAYLOADS, SLOT_ROLLUPS, SLOT_TABLES };

extern const char *const slot_table_names[SLOT_TABLES];

// What arrived in a stretch of time, and is removed together.
struct slot {
	int64_t id; // When it was begun.
	unsigned tables; // A bit for each that has such a partition.
	int64_t bytes, snapshots;
	int64_t examined; // How many snapshots the next three are of.
	int64_t first, last, last_received; // `first` and `last` are of regular ones, or 0.
};

typedef VEC(struct slot) slot_list;

struct clickhouse {
	struct engine engine;
	struct store_config config;
	struct link *link; // Barred while the schema is not known to be ours.
	struct link *setup; // Never barred, and outside the database.
	char *on_cluster; // " ON CLUSTER ...", or "".
	const char *local; // What follows the name of a table that holds rows itself.
	pthread_t thread;
	bool started, prepared;
	int stop; // An eventfd.
	int64_t next_tidy; // For prune().

	// Held while rows that count are added, and while they are counted. It guards the next.
	pthread_mutex_t census_lock;
	slot_list slots; // In order.
	struct map open_dictionaries; // That this collector has written.
	int64_t chunk_bytes, named_stamp, last_serial;

	pthread_mutex_t status_lock; // Guards the rest, and is never held across a statement.
	struct store_status status;
	slot_list counted; // As they were at the last census.
	int64_t horizon; // Retention has removed rows that came before this; or 0.
};

static inline struct clickhouse *clickhouse_of(struct engine *engine)
{
	return (struct clickhouse *)engine;
}

static inline void mutex_release(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

// Holds it to the end of the scope.
#define HOLDING(mutex)        \
	SCOPED(mutex_release) \
	__attribute__((unused)) pthread_mutex_t *holding_ = (pthread_mutex_lock(mutex), (mutex))

// schema.c

// Creates or migrates the tables, and gives ch->link its settings.
bool clickhouse_prepare(struct clickhouse *ch, struct error *err);
// Fails with EPROTO if a newer collector has migrated them since.
bool clickhouse_check_version(struct clickhouse *ch, struct error *err);
// A table of the database `system`, from one replica of each shard. The caller frees it.
NEVER_NULL char *clickhouse_system_table(const struct clickhouse *ch, const char *name);

// entries.c

#define ENTRY_COLUMNS                                                                             \
	"id_high, id_low, kind, start_ns, end_ns, received, samples, bytes, host, source, mark, " \
	"dictionary"

struct id_halves {
	int64_t high, low;
};

struct id_halves id_split(const uint8_t id[PROFILE_ID_BYTES]);
void entry_write(struct buf *out, const struct engine_snapshot *row); // Its ENTRY_COLUMNS.
struct engine_snapshot entry_read(struct rows *rows);
// The condition that a row overlaps the range. The caller frees it.
NEVER_NULL char *sql_overlaps(int64_t since, int64_t until);

bool clickhouse_scan(struct engine *engine, const struct engine_scan *scan,
		     engine_snapshot_visitor *visit, void *context, struct error *err);
bool clickhouse_get(struct engine *engine, const uint8_t id[PROFILE_ID_BYTES],
		    engine_snapshot_visitor *visit, void *context, struct error *err);
bool clickhouse_list(struct engine *engine, enum profile_kind kind, int64_t since, int64_t until,
		     store_entry_visitor *visit, void *context, struct error *err);

// write.c

bool clickhouse_write(struct engine *engine, const struct engine_chunk *chunk,
		      struct engine_snapshot *snapshots, size_t count, int64_t now,
		      struct error *err);

// chunks.c

bool clickhouse_write_chunk(struct clickhouse *ch, const struct engine_chunk *chunk,
			    struct error *err);
// Tells all collectors that this one is done with those that it wrote, below the id `in_use`.
bool clickhouse_close_dictionaries(struct clickhouse *ch, int64_t in_use, struct error *err);
bool clickhouse_drop_dictionaries(struct clickhouse *ch, int64_t now, int64_t in_use,
				  struct error *err);
bool clickhouse_read_chunks(struct engine *engine, int64_t dictionary, int64_t after,
			    engine_chunk_visitor *visit, void *context, struct error *err);

// rollups.c

bool clickhouse_write_rollups(struct engine *engine, const struct engine_rollup *rollups,
			      size_t count, struct error *err);
bool clickhouse_tally(struct engine *engine, int tier, int64_t from, int64_t to,
		      engine_tally_list *out, struct error *err);
bool clickhouse_read_rollups(struct engine *engine, int tier, const struct engine_tally *tallies,
			     size_t count, enum engine_part part, engine_rollup_visitor *visit,
			     void *context, struct error *err);

// named.c. A row that is removed is hidden by another until both are purged.

#define NAMED_KEPT \
	"removed = 0 AND serial GLOBAL NOT IN (SELECT serial FROM named WHERE removed = 1)"

// Both need the census lock. The first counts them, and the second removes the oldest if need be.
bool clickhouse_count_named(struct clickhouse *ch, struct error *err);
bool clickhouse_trim_named(struct clickhouse *ch, struct error *err);
// *found says whether it visited one.
bool clickhouse_get_named(struct clickhouse *ch, struct id_halves id, bool *found,
			  engine_snapshot_visitor *visit, void *context, struct error *err);
bool clickhouse_list_names(struct engine *engine, int64_t limit, store_name_visitor *visit,
			   void *context, struct error *err);
bool clickhouse_list_named(struct engine *engine, const char *name, int64_t since, int64_t until,
			   store_entry_visitor *visit, void *context, struct error *err);
bool clickhouse_remove_named(struct engine *engine, const char *name, struct error *err);

// census.c. The slot_ functions need the census lock.

bool clickhouse_take_census(struct clickhouse *ch, struct error *err);
// A condition that leaves out slots whose regular snapshots all ended before `since`, or "1". The
// caller frees it. NULL means *err is set.
char *clickhouse_slots_reaching(struct clickhouse *ch, int64_t since, struct error *err);
int64_t slot_width(const struct clickhouse *ch);
int64_t slot_for_arrival(const struct clickhouse *ch, int64_t now);
int64_t slot_for_rollup(const struct clickhouse *ch, int64_t received);
// Counts a snapshot that was just written, so that it need not wait for the next census.
void slot_add(struct clickhouse *ch, int64_t id, const struct engine_snapshot *row);

// retention.c

bool clickhouse_drop(struct clickhouse *ch, const char *table, int64_t partition,
		     struct error *err);
bool clickhouse_prune(struct engine *engine, int64_t now, int64_t in_use, bool *more,
		      struct error *err);
