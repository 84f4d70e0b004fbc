// SQLite calls that report through struct error. A full disk is ENOSPC, and the rest EIO.
#pragma once

#include <sqlite3.h>
#include <stdint.h>

#include "base/mem.h"

// The connection is for one thread at a time. NULL means *err is set.
sqlite3 *sql_open(const char *path, int flags, struct error *err);

static inline void sql_release(sqlite3 **db)
{
	sqlite3_close(*db);
}

static inline void sql_statement_release(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

// Sets *err from the connection's last failure.
void sql_describe(sqlite3 *db, struct error *err);
#define sql_fail(db, err) (sql_describe(db, err), false)

bool sql_run(sqlite3 *db, const char *script, struct error *err);

// Binds `numbers` to the first parameters. NULL means *err is set.
sqlite3_stmt *sql_prepare(sqlite3 *db, const char *text, const int64_t *numbers, size_t count,
			  struct error *err);
#define SQL_NUMBERS(...) (const int64_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((int64_t[]){ __VA_ARGS__ }))

// Runs one statement to its end. *value, which may be NULL, gets its first cell or else 0.
bool sql_number(sqlite3 *db, const char *text, const int64_t *numbers, size_t count, int64_t *value,
		struct error *err);

// Commits the open transaction if `ok`, and otherwise rolls it back. Returns whether it committed.
bool sql_finish(sqlite3 *db, bool ok, struct error *err);
