// Creates and migrates the tables. Every step can be repeated, by several collectors at once, and
// the version is recorded last.
#include "tools/collector/store/clickhouse/state.h"

#include <errno.h>

#include "base/text.h"

#define SCHEMA_VERSION 1
#define ATTEMPTS 4 // Of a step, which can fail while another collector is taking it.

#define ENTRY_TYPES                                                                               \
	"id_high Int64, id_low Int64, kind Int64, start_ns Int64, end_ns Int64, received Int64, " \
	"samples Int64, bytes Int64, host String, source Int64, mark Int64, dictionary Int64"

struct table {
	int since; // The version that added it.
	const char *name, *columns, *partition, *order, *shard;
	int granularity; // Rows are read this many at a time, so it is low where they are large.
	const char *replacing; // Unless NULL, merges keep one row of each key: the highest in this.
};

static const struct table versions = {
	0,	   "versions", "version Int64, hosts Int64, cluster_name String",
	"tuple()", "version",  "version",
	8192
};

static const struct table tables[] = {
	{ 1, "entries", "slot Int64, size Int64, " ENTRY_TYPES, "slot", "start_ns", "source",
	  1024 },
	{ 1, "ids", "slot Int64, id_high Int64, id_low Int64, start_ns Int64, source Int64", "slot",
	  "(id_high, id_low)", "source", 1024 },
	{ 1, "payloads", "slot Int64, source Int64, start_ns Int64, mark Int64, data String",
	  "slot", "(source, start_ns)", "source", 4 },
	{ 1, "rollups",
	  "slot Int64, tier Int64, source Int64, start_ns Int64, digest Int64, received Int64, "
	  "outline_size Int64, stacks_size Int64, outline String, stacks String",
	  "slot", "(tier, start_ns, source, digest)", "source", 4, "" },
	{ 1, "chunks", "dictionary Int64, number Int64, last_use Int64, size Int64, data String",
	  "dictionary", "(dictionary, number)", "dictionary", 16 },
	{ 1, "named",
	  "serial Int64, removed UInt64, " ENTRY_TYPES ", name String, reason String, data String",
	  "tuple()", "(id_high, id_low, serial)", "serial", 1, "removed" },
	{ 1, "notes", "topic String, item String, written UInt64, expires Int64, data String",
	  "tuple()", "(topic, item)", "cityHash64(topic, item)", 1, "written" },
};

// Each is used where the server has it.
struct setting {
	const char *name, *value;
	const char *sign; // Unless NULL, it is used where the server has this one instead.
};

static const struct setting query_settings[] = {
	{ "insert_distributed_sync", "1" },
	{ "async_insert", "0" },
	{ "max_partitions_per_insert_block", "0" },
	// All collectors then use the same replica of a shard, and so see what each has written.
	{ "load_balancing", "in_order" },
	// Old servers insert into their own replica whatever this says, and must then read it too.
	{ "prefer_localhost_replica", "0", "async_insert" },
	{ "fallback_to_stale_replicas_for_distributed_queries", "0" },
};

static const struct setting table_settings[] = {
	// Data that is already packed gains nothing from large merges.
	{ "max_bytes_to_merge_at_max_space_in_pool", "1073741824" },
	{ "merge_max_block_size", "1024" },
	{ "old_parts_lifetime", "60" },
	{ "fsync_after_insert", "1" },
	{ "fsync_part_directory", "1" },
};

// What the server has.
struct site {
	int64_t shards, hosts;
	bool replicated;
	struct buf table_settings;
};

static void site_deinit(struct site *site)
{
	buf_deinit(&site->table_settings);
}

char *clickhouse_system_table(const struct clickhouse *ch, const char *name)
{
	const char *cluster = ch->config.clickhouse.cluster;
	return cluster ? mem_printf("cluster('%s', system, %s)", cluster, name)
		       : mem_printf("system.%s", name);
}

static bool is_listed(const char *lines, const char *name)
{
	SCOPED(mem_release) char *line = mem_printf("\n%s\n", name);
	return strstr(lines, line);
}

static bool list_settings(struct clickhouse *ch, const char *table, struct buf *lines,
			  struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(ch->setup, &rows, err, "SELECT name FROM system.%s", table))
		return false;
	buf_puts(lines, "\n");
	while (rows_more(&rows))
		buf_printf(lines, "%s\n", rows_text(&rows));
	if (rows.at.overrun || lines->size == 1)
		return error_set(err, EIO, "%s is not the HTTP port of ClickHouse",
				 link_name(ch->setup));
	return true;
}

static bool choose_settings(struct clickhouse *ch, struct site *site, struct error *err)
{
	SCOPED(buf_deinit) struct buf of_queries = { 0 }, of_tables = { 0 };
	if (!list_settings(ch, "settings", &of_queries, err) ||
	    !list_settings(ch, "merge_tree_settings", &of_tables, err))
		return false;
	link_set(ch->link, "database", ch->config.clickhouse.database);
	for (size_t i = 0; i < ARRAY_SIZE(query_settings); i++) {
		const struct setting *setting = &query_settings[i];
		if (is_listed(buf_text(&of_queries),
			      setting->sign ? setting->sign : setting->name)) {
			link_set(ch->link, setting->name, setting->value);
			link_set(ch->setup, setting->name, setting->value);
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(table_settings); i++)
		if (is_listed(buf_text(&of_tables), table_settings[i].name))
			buf_printf(&site->table_settings, ", %s = %s", table_settings[i].name,
				   table_settings[i].value);
	return true;
}

static bool count_hosts(struct clickhouse *ch, struct site *site, struct error *err)
{
	const char *cluster = ch->config.clickhouse.cluster;
	SCOPED(rows_deinit) struct rows rows = { 0 };
	site->shards = site->hosts = 1;
	if (!cluster)
		return true;
	if (!link_select(ch->setup, &rows, err,
			 "SELECT uniqExact(shard_num), count() FROM system.clusters"
			 " WHERE cluster = '%s'",
			 cluster))
		return false;
	site->shards = rows_number(&rows);
	site->hosts = rows_number(&rows);
	return site->hosts > 0 ||
	       error_set(err, EINVAL, "--clickhouse-cluster: %s knows no cluster \"%s\"",
			 link_name(ch->setup), cluster);
}

static bool take_step(struct clickhouse *ch, const char *sql, struct error *err)
{
	for (int attempt = 1; !link_run(ch->setup, err, "%s", sql); attempt++) {
		if (attempt == ATTEMPTS || err->code != EIO)
			return false;
		struct timespec pause = clock_to_timespec(100 * MILLISECOND * attempt);
		nanosleep(&pause, NULL);
	}
	return true;
}

static bool create_table(struct clickhouse *ch, struct site *site, const struct table *table,
			 struct error *err)
{
	const struct clickhouse_config *config = &ch->config.clickhouse;
	bool replicated = site->replicated, versioned = table->replacing && *table->replacing;
	SCOPED(buf_deinit) struct buf sql = { 0 };
	buf_printf(&sql, "CREATE TABLE IF NOT EXISTS `%s`.%s%s%s (%s) ENGINE = %s%sMergeTree(",
		   config->database, table->name, ch->local, ch->on_cluster, table->columns,
		   replicated ? "Replicated" : "", table->replacing ? "Replacing" : "");
	if (replicated)
		buf_printf(&sql, "'/clickhouse/tables/{shard}/%s/%s', '{replica}'%s",
			   config->database, table->name, versioned ? ", " : "");
	buf_printf(&sql, "%s) PARTITION BY %s ORDER BY %s SETTINGS index_granularity = %d%s",
		   versioned ? table->replacing : "", table->partition, table->order,
		   table->granularity, buf_text(&site->table_settings));
	if (!take_step(ch, buf_text(&sql), err))
		return false;
	if (!config->cluster)
		return true;
	sql.size = 0;
	buf_printf(&sql,
		   "CREATE TABLE IF NOT EXISTS `%s`.%s%s (%s) ENGINE = Distributed('%s', '%s', "
		   "'%s%s', %s)",
		   config->database, table->name, ch->on_cluster, table->columns, config->cluster,
		   config->database, table->name, ch->local, table->shard);
	return take_step(ch, buf_text(&sql), err);
}

// Tables of all shapes have the same names, so a wrong flag would half work.
static bool check_shape(struct clickhouse *ch, struct site *site, struct error *err)
{
	const struct clickhouse_config *config = &ch->config.clickhouse;
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(ch->setup, &rows, err,
			 "SELECT count(), countIf(name = 'versions_local'), countIf(engine LIKE "
			 "'Replicated%%') FROM system.tables"
			 " WHERE database = '%s' AND name IN ('versions', 'versions_local')",
			 config->database))
		return false;
	bool made = rows_number(&rows), sharded = rows_number(&rows),
	     replicated = rows_number(&rows);
	site->replicated = replicated || site->hosts > site->shards;
	if (made && sharded != !!config->cluster)
		return error_set(err, EINVAL, "the database %s was made %s --clickhouse-cluster",
				 config->database, sharded ? "with" : "without");
	return !made || replicated == site->replicated ||
	       error_set(err, EINVAL,
			 "the database %s was made before the cluster had replicas, so its tables "
			 "are not replicated",
			 config->database);
}

static bool is_on_every_shard(struct clickhouse *ch, const struct site *site, const char *list,
			      const char *condition, bool *is, struct error *err)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	SCOPED(mem_release) char *from = clickhouse_system_table(ch, list);
	if (!link_select(ch->setup, &rows, err, "SELECT count() FROM %s WHERE %s", from, condition))
		return false;
	*is = rows_number(&rows) == site->shards;
	return true;
}

static bool create_database(struct clickhouse *ch, const struct site *site, bool always,
			    struct error *err)
{
	const char *database = ch->config.clickhouse.database;
	SCOPED(mem_release) char *condition = mem_printf("name = '%s'", database);
	SCOPED(mem_release)
	char *sql = mem_printf("CREATE DATABASE IF NOT EXISTS `%s`%s", database, ch->on_cluster);
	bool exists; // Then the user need not be allowed to create it.
	if (!is_on_every_shard(ch, site, "databases", condition, &exists, err))
		return false;
	return (exists && !always) || take_step(ch, sql, err);
}

static bool create_versions(struct clickhouse *ch, struct site *site, struct error *err)
{
	SCOPED(mem_release)
	char *condition =
		mem_printf("database = '%s' AND name = 'versions'", ch->config.clickhouse.database);
	bool exists;
	if (!is_on_every_shard(ch, site, "tables", condition, &exists, err))
		return false;
	return exists ||
	       (create_database(ch, site, false, err) && create_table(ch, site, &versions, err));
}

struct record {
	int64_t version, hosts; // 0 for none.
};

static bool read_record(struct clickhouse *ch, struct record *record, struct error *err)
{
	const struct clickhouse_config *config = &ch->config.clickhouse;
	SCOPED(rows_deinit) struct rows rows = { 0 };
	if (!link_select(ch->setup, &rows, err,
			 "SELECT version, hosts, cluster_name FROM `%s`.versions"
			 " ORDER BY version DESC, hosts DESC LIMIT 1",
			 config->database))
		return false;
	record->version = rows_number(&rows);
	record->hosts = rows_number(&rows);
	const char *cluster = rows_text(&rows);
	if (record->version > SCHEMA_VERSION)
		return error_set(err, EPROTO,
				 "the database %s has version %" PRId64
				 " of the schema, and this collector knows only %d: upgrade it",
				 config->database, record->version, SCHEMA_VERSION);
	if (record->version && config->cluster && strcmp(cluster, config->cluster) != 0)
		return error_set(err, EINVAL, "the database %s was made for the cluster \"%.128s\"",
				 config->database, cluster);
	return true;
}

bool clickhouse_check_version(struct clickhouse *ch, struct error *err)
{
	return read_record(ch, &(struct record){ 0 }, err);
}

static bool migrate(struct clickhouse *ch, struct site *site, struct record record,
		    struct error *err)
{
	bool grown = record.version && site->hosts > record.hosts; // New hosts need every table.
	if (record.version == SCHEMA_VERSION && !grown)
		return true;
	if (grown &&
	    !(create_database(ch, site, true, err) && create_table(ch, site, &versions, err)))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		if ((grown || tables[i].since > record.version) &&
		    !create_table(ch, site, &tables[i], err))
			return false;
	// A right or a setting that retention lacks would otherwise show only when the disk is
	// full.
	if (!link_run(ch->setup, err, "ALTER TABLE `%s`.ids%s%s DROP PARTITION 0",
		      ch->config.clickhouse.database, ch->local, ch->on_cluster))
		return false;
	SCOPED(buf_deinit) struct buf row = { 0 };
	row_add_number(&row, SCHEMA_VERSION);
	row_add_number(&row, site->hosts);
	row_add_text(&row, ch->config.clickhouse.cluster);
	SCOPED(mem_release)
	char *into = mem_printf("`%s`.versions (version, hosts, cluster_name)",
				ch->config.clickhouse.database);
	return link_insert(ch->setup, into, &row, err);
}

bool clickhouse_prepare(struct clickhouse *ch, struct error *err)
{
	SCOPED(site_deinit) struct site site = { 0 };
	struct record record;
	return choose_settings(ch, &site, err) && count_hosts(ch, &site, err) &&
	       check_shape(ch, &site, err) && create_versions(ch, &site, err) &&
	       read_record(ch, &record, err) && migrate(ch, &site, record, err);
}
