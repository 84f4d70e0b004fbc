// Statements for ClickHouse, over a pool of HTTP connections. Any thread may use it. A reply is
// read whole before it is used, so a failure halfway never looks like a short answer.
//
// err->code is EAGAIN for what may pass by itself, ENOSPC for a full disk, and else EIO.
#pragma once

#include "base/options.h"
#include "tools/collector/store/clickhouse/config.h"
#include "tools/collector/store/clickhouse/rows.h"

#define LINK_MAX_REPLY (512 * MIB)

struct link;

// It connects to nothing yet. The config's texts are borrowed.
struct link *link_create(const struct clickhouse_config *config, struct error *err);
void link_destroy(struct link *link); // Accepts NULL.
const char *link_name(const struct link *link); // The server, with no credentials.

// Sends this with every statement, unless the URL sets it. Only while no other thread can be
// sending. The texts are borrowed.
void link_set(struct link *link, const char *setting, const char *value);
// Has every statement fail with EAGAIN and this text, until it is called with NULL.
void link_bar(struct link *link, const char *why);
// Statements under way, and all later ones, fail at once.
void link_cancel(struct link *link);

// *out is all zeros or an earlier reply, and needs rows_deinit() either way.
bool link_select(struct link *link, struct rows *out, struct error *err, const char *sql, ...)
	PRINTF(4, 5);
bool link_run(struct link *link, struct error *err, const char *sql, ...) PRINTF(3, 4);
// `into` is a table and its columns. With no rows it does nothing.
bool link_insert(struct link *link, const char *into, const struct buf *rows, struct error *err);
