#include "tools/collector/store/sqlite/sql.h"

#include <errno.h>
#include <string.h>

#define BUSY_TIMEOUT_MS 5000

sqlite3 *sql_open(const char *path, int flags, struct error *err)
{
	sqlite3 *db;
	if (sqlite3_open_v2(path, &db, flags | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK) {
		sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
		return db;
	}
	sql_describe(db, err);
	sqlite3_close(db);
	return NULL;
}

void sql_describe(sqlite3 *db, struct error *err)
{
	int code = sqlite3_errcode(db);
	int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(db) : 0;
	bool full = code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT;
	error_format(err, full ? ENOSPC : EIO, "%s%s%s", sqlite3_errmsg(db), cause ? ": " : "",
		     cause ? strerror(cause) : "");
}

bool sql_run(sqlite3 *db, const char *script, struct error *err)
{
	return sqlite3_exec(db, script, NULL, NULL, NULL) == SQLITE_OK || sql_fail(db, err);
}

sqlite3_stmt *sql_prepare(sqlite3 *db, const char *text, const int64_t *numbers, size_t count,
			  struct error *err)
{
	sqlite3_stmt *statement;
	if (sqlite3_prepare_v2(db, text, -1, &statement, NULL) != SQLITE_OK) {
		sql_describe(db, err);
		return NULL;
	}
	for (size_t i = 0; i < count; i++)
		sqlite3_bind_int64(statement, (int)i + 1, numbers[i]);
	return statement;
}

bool sql_number(sqlite3 *db, const char *text, const int64_t *numbers, size_t count, int64_t *value,
		struct error *err)
{
	SCOPED(sql_statement_release)
	sqlite3_stmt *statement = sql_prepare(db, text, numbers, count, err);
	if (!statement)
		return false;
	int step = sqlite3_step(statement);
	if (value)
		*value = step == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
	while (step == SQLITE_ROW)
		step = sqlite3_step(statement);
	return step == SQLITE_DONE || sql_fail(db, err);
}

bool sql_finish(sqlite3 *db, bool ok, struct error *err)
{
	ok = ok && sql_run(db, "COMMIT", err);
	if (!sqlite3_get_autocommit(db))
		sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
	return ok;
}
