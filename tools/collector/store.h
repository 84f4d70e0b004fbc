// Where snapshots are kept. Nothing outside store/ knows the engine or how it lays data out. Any
// thread may call these, and reads never hold up writes. store/reading.h has the queries.
#pragma once

#include "profile/profile.h"
#include "tools/collector/store/clickhouse/config.h"

// Of memory, to decode one snapshot. What is stored was accepted under this limit.
#define STORE_MAX_DECODED (512 * MIB)

struct store;

struct store_config {
	const char *folder;
	int64_t retention; // Counted from a snapshot's arrival, so a host's clock cannot affect it.
	int64_t max_bytes;
	// Named snapshots, which are those that have a name and are not regular, never age. The
	// oldest go when together they pass this, or half of max_bytes.
	int64_t max_named_bytes;
	int64_t dictionary_memory; // For the one that is written, and again for those that are
				   // read.
	int64_t rollup_delay; // With 0, only store_roll_up() makes rollups.
	struct clickhouse_config clickhouse;
	struct option_spec table[8];
};

// The defaults, and the flags that change them. *config must then stay put.
void store_config_init(struct store_config *config, const char *folder);

// Creates the folder if need be, and holds it against other collectors. NULL means *err is set.
struct store *store_open(const struct store_config *config, struct error *err);
// The same with a given engine, which the store then owns; NULL leaves it to the config.
struct engine;
struct store *store_open_engine(const struct store_config *config, struct engine *engine,
				struct error *err);
void store_close(struct store *store); // Accepts NULL.

// On success the snapshot is on disk, and *added says whether it is new. `data` is its file, and
// `now` the wall clock. err->code is ENOSPC for a full disk, and EFBIG if it could never fit.
bool store_put(struct store *store, const struct profile *snapshot, const struct buf *data,
	       int64_t now, bool *added, struct error *err);

// The same without the wait, so that many can be written together. `done` is called once, from any
// thread and perhaps before this returns; `err` is NULL on success. This blocks while too many
// wait.
typedef void store_outcome(void *context, bool added, const struct error *err);
void store_submit(struct store *store, const struct profile *snapshot, const struct buf *data,
		  int64_t now, store_outcome *done, void *context);

// Makes the rollups that are due.
bool store_roll_up(struct store *store, int64_t now, struct error *err);

// Removes a batch of what retention no longer covers, and gives space back. *more says whether to
// call again at once.
bool store_prune(struct store *store, int64_t now, bool *more, struct error *err);

struct store_entry {
	uint8_t id[PROFILE_ID_BYTES];
	enum profile_kind kind;
	int64_t start, end, received, samples, bytes;
	char host[256];
};

// Returning false stops a walk, which then fails with the visitor's *err.
typedef bool store_entry_visitor(void *context, const struct store_entry *entry, struct error *err);
// The visitor may change the profile, which is freed afterwards.
typedef bool store_profile_visitor(void *context, struct profile *profile, struct error *err);

// Visits the snapshots of one kind that overlap [since, until), in order of their starts.
bool store_list(struct store *store, enum profile_kind kind, int64_t since, int64_t until,
		store_entry_visitor *visit, void *context, struct error *err);

// Likewise visits the regular ones, without their stacks. One that is damaged on disk comes empty,
// with the loss unreadable_snapshots.
bool store_scan(struct store *store, int64_t since, int64_t until, store_profile_visitor *visit,
		void *context, struct error *err);

// Appends a snapshot's file, or for a regular one a file with the same content. err->code is ENOENT
// if it is not there.
bool store_get(struct store *store, const uint8_t id[PROFILE_ID_BYTES], struct buf *out,
	       struct error *err);

// All the snapshots that share a name. The texts last while the visitor runs.
struct store_name {
	const char *name, *reason; // The reason is the latest arrival's.
	int64_t start, end, received, snapshots, samples, bytes;
};

typedef bool store_name_visitor(void *context, const struct store_name *name, struct error *err);

// The next three take the latest arrival first. This one visits at most `limit` names.
bool store_list_names(struct store *store, int64_t limit, store_name_visitor *visit, void *context,
		      struct error *err);
// Like store_list(), for the snapshots of one name. The second visits them whole; one that is
// damaged on disk comes empty, with the loss unreadable_snapshots.
bool store_list_named(struct store *store, const char *name, int64_t since, int64_t until,
		      store_entry_visitor *visit, void *context, struct error *err);
bool store_scan_named(struct store *store, const char *name, int64_t since, int64_t until,
		      store_profile_visitor *visit, void *context, struct error *err);

// For both, err->code is ENOENT if no snapshot has the name.
bool store_named_range(struct store *store, const char *name, int64_t *start, int64_t *end,
		       struct error *err);
bool store_remove_named(struct store *store, const char *name, struct error *err);

#define STORE_MAX_NOTE (64 * MIB)

// A small thing that collectors keep, or tell each other. A later one with its topic and key takes
// its place. The pointers of one that is visited last while the visitor runs.
struct store_note {
	const char *topic, *key;
	int64_t written, expires; // Wall clock. Of two, the later written holds.
	const void *data;
	size_t size;
};

typedef bool store_note_visitor(void *context, const struct store_note *note, struct error *err);

// On success it is durable, and every collector sees it.
bool store_put_note(struct store *store, const struct store_note *note, struct error *err);
// Visits those that have not expired by `now`, in order of their keys.
bool store_list_notes(struct store *store, const char *topic, int64_t now,
		      store_note_visitor *visit, void *context, struct error *err);
bool store_is_shared(const struct store *store); // Whether other collectors may be using it.

struct store_status {
	int64_t snapshots, bytes;
	int64_t named, named_bytes; // Part of the two above.
	int64_t first, last; // The extent of the regular snapshots; 0 when there are none.
	int64_t removed_by_age, removed_by_size, removed_named; // Since the store was opened.
	bool full; // The last new snapshot found no room.
	int64_t rollups_made, rollups_read, snapshots_read; // Since it was opened. Not for engines.
};

struct store_status store_status(struct store *store); // Never waits for the disk.
