#include "tools/collector/store/sqlite/schema.h"

#include <errno.h>
#include <inttypes.h>

#include "base/log.h"

#define APPLICATION_ID 0x70736e70 // "psnp"
#define OLD_BUCKETS                                                                     \
	"(tier, start_ns, source) IN (SELECT tier, old.start_ns / width_ns * width_ns," \
	" old.source FROM tier)"

const char *const schema_migrations[] = {
	// Times are Unix nanoseconds. Data has a table of its own, so that walking the entries
	// reads few pages. Columns are as in engine.h.
	"CREATE TABLE snapshot ("
	"  seq INTEGER PRIMARY KEY,"
	"  id BLOB NOT NULL UNIQUE,"
	"  kind INTEGER NOT NULL,"
	"  start_ns INTEGER NOT NULL,"
	"  end_ns INTEGER NOT NULL,"
	"  received_ns INTEGER NOT NULL,"
	"  samples INTEGER NOT NULL,"
	"  bytes INTEGER NOT NULL,"
	"  source INTEGER NOT NULL,"
	"  mark INTEGER NOT NULL,"
	"  dictionary INTEGER NOT NULL,"
	"  host TEXT NOT NULL,"
	"  name TEXT NOT NULL,"
	"  reason TEXT NOT NULL);"
	"CREATE TABLE file (seq INTEGER PRIMARY KEY, data BLOB NOT NULL);"
	"CREATE INDEX snapshot_by_start ON snapshot (kind, start_ns);"
	"CREATE INDEX snapshot_by_end ON snapshot (kind, end_ns);"
	"CREATE INDEX snapshot_by_length ON snapshot (kind, end_ns - start_ns);"
	"CREATE INDEX snapshot_by_dictionary ON snapshot (dictionary);"
	"CREATE INDEX snapshot_by_arrival ON snapshot (received_ns) WHERE name = '';"
	"CREATE INDEX named_by_arrival ON snapshot (received_ns) WHERE name != '';"
	"CREATE INDEX named_by_name ON snapshot (name) WHERE name != '';"

	"CREATE TABLE chunk (dictionary INTEGER NOT NULL, number INTEGER NOT NULL,"
	"  data BLOB NOT NULL, UNIQUE (dictionary, number));"

	// `rolled` is the digest of the bucket's rollup, or 0.
	"CREATE TABLE tier (tier INTEGER PRIMARY KEY, width_ns INTEGER NOT NULL);"
	"INSERT INTO tier VALUES (0, 120e9), (1, 600e9), (2, 3600e9), (3, 21600e9);"
	"CREATE TABLE bucket ("
	"  tier INTEGER NOT NULL,"
	"  start_ns INTEGER NOT NULL,"
	"  source INTEGER NOT NULL,"
	"  digest INTEGER NOT NULL,"
	"  first_ns INTEGER NOT NULL,"
	"  last_ns INTEGER NOT NULL,"
	"  received_ns INTEGER NOT NULL,"
	"  rolled INTEGER NOT NULL DEFAULT 0,"
	"  expiring INTEGER NOT NULL DEFAULT 0,"
	"  PRIMARY KEY (tier, start_ns, source)) WITHOUT ROWID;"
	"CREATE TABLE rollup (tier INTEGER NOT NULL, start_ns INTEGER NOT NULL,"
	"  source INTEGER NOT NULL, digest INTEGER NOT NULL, outline BLOB NOT NULL,"
	"  stacks BLOB NOT NULL, UNIQUE (tier, start_ns, source));"

	"CREATE TRIGGER regular_added AFTER INSERT ON snapshot WHEN new.kind = 0 BEGIN"
	"  INSERT INTO bucket (tier, start_ns, source, digest, first_ns, last_ns, received_ns)"
	"  SELECT tier, new.start_ns / width_ns * width_ns, new.source, new.mark, new.start_ns,"
	"    new.end_ns, new.received_ns FROM tier WHERE true"
	"  ON CONFLICT DO UPDATE SET digest = digest + new.mark,"
	"    first_ns = min(first_ns, new.start_ns), last_ns = max(last_ns, new.end_ns),"
	"    received_ns = max(received_ns, new.received_ns);"
	"  END;"
	"CREATE TRIGGER snapshot_removed AFTER DELETE ON snapshot BEGIN"
	"  DELETE FROM file WHERE seq = old.seq;"
	"  END;"
	"CREATE TRIGGER regular_removed AFTER DELETE ON snapshot WHEN old.kind = 0 BEGIN"
	"  DELETE FROM rollup WHERE " OLD_BUCKETS ";"
	"  UPDATE bucket SET digest = digest - old.mark, rolled = 0, expiring = 1"
	"    WHERE " OLD_BUCKETS ";"
	"  DELETE FROM bucket WHERE digest = 0 AND " OLD_BUCKETS ";"
	"  END;"

	"CREATE TABLE note (topic TEXT NOT NULL, key TEXT NOT NULL, written_ns INTEGER NOT NULL,"
	"  expires_ns INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (topic, key));",
	NULL,
};

bool schema_migrate(sqlite3 *db, const char *const *migrations, struct error *err)
{
	int64_t latest = 0, version, application, objects;
	while (migrations[latest])
		latest++;
	if (!sql_number(db, "PRAGMA user_version", NULL, 0, &version, err) ||
	    !sql_number(db, "PRAGMA application_id", NULL, 0, &application, err) ||
	    !sql_number(db, "SELECT count(*) FROM sqlite_master", NULL, 0, &objects, err))
		return false;
	if (version < 0 || (application != APPLICATION_ID && (application || version || objects)))
		return error_set(err, EINVAL, "it is another program's database");
	if (version > latest)
		return error_set(err, ENOTSUP,
				 "it has schema version %" PRId64
				 ", and this collector knows up to "
				 "%" PRId64 "; run a newer collector, or give another --data",
				 version, latest);
	// This takes effect only before the first table is made.
	if (!version && !sql_run(db, "PRAGMA auto_vacuum = INCREMENTAL", err))
		return false;

	for (; version < latest; version++) {
		if (objects)
			log_info("migrating the database to schema version %" PRId64, version + 1);
		SCOPED(mem_release)
		char *script = mem_printf("BEGIN IMMEDIATE; %s; PRAGMA application_id = %d;"
					  "PRAGMA user_version = %" PRId64,
					  migrations[version], APPLICATION_ID, version + 1);
		if (!sql_finish(db, sql_run(db, script, err), err))
			return error_wrap(err, "migrate to schema version %" PRId64, version + 1);
	}
	return true;
}
