#include "tools/collector/store/schema.h"

#include <errno.h>
#include <inttypes.h>

#include "base/log.h"

#define APPLICATION_ID 0x70736e70 // "psnp"

const char *const schema_migrations[] = {
	// Times are Unix nanoseconds. Files have a table of their own, so that walking the entries
	// reads few pages. A regular snapshot's name is empty.
	"CREATE TABLE snapshot ("
	"  seq INTEGER PRIMARY KEY,"
	"  id BLOB NOT NULL UNIQUE,"
	"  kind INTEGER NOT NULL,"
	"  start_ns INTEGER NOT NULL,"
	"  end_ns INTEGER NOT NULL,"
	"  received_ns INTEGER NOT NULL,"
	"  samples INTEGER NOT NULL,"
	"  bytes INTEGER NOT NULL,"
	"  host TEXT NOT NULL,"
	"  name TEXT NOT NULL,"
	"  reason TEXT NOT NULL);"
	"CREATE TABLE file (seq INTEGER PRIMARY KEY, data BLOB NOT NULL);"
	"CREATE INDEX snapshot_by_start ON snapshot (kind, start_ns);"
	"CREATE INDEX snapshot_by_end ON snapshot (kind, end_ns);"
	"CREATE INDEX snapshot_by_length ON snapshot (kind, end_ns - start_ns);"
	"CREATE INDEX snapshot_by_arrival ON snapshot (received_ns) WHERE name = '';"
	"CREATE INDEX named_by_arrival ON snapshot (received_ns) WHERE name != '';"
	"CREATE INDEX named_by_name ON snapshot (name) WHERE name != '';"
	"CREATE TRIGGER snapshot_removed AFTER DELETE ON snapshot"
	"  BEGIN DELETE FROM file WHERE seq = old.seq; END;",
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
