// The tables of the SQLite store, and how an older database gets them.
#pragma once

#include "tools/collector/store/sqlite/sql.h"

// Script i takes the database from version i to i + 1. NULL-terminated. A script that has been
// released never changes: add another.
extern const char *const schema_migrations[];

// Runs the scripts that the database has not had, each wholly or not at all. It leaves untouched,
// and refuses, a database that is newer than the scripts or belongs to another program.
bool schema_migrate(sqlite3 *db, const char *const *migrations, struct error *err);
