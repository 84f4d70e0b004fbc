// What the conformance suite cannot reach through one store: pages, rows that collectors raced for,
// and what retention leaves of each table. Usage: clickhouse-engine URL DATABASE_PREFIX [CLUSTER]
#include "tests/unit/unit.h"

#include <errno.h>

#include "base/text.h"
#include "tools/collector/store/clickhouse/state.h"

#define T0 (INT64_C(1767225600) * SECOND)
#define ODD "x'); DROP TABLE named; -- \\ %s {a} \xf0\x9f\x94\xa5"

#define must(call)                                \
	do {                                      \
		if (!(call)) {                    \
			fail_msg("%s", err.text); \
			abort();                  \
		}                                 \
	} while (0)

static struct error err;
static struct store_config config;
static const char *prefix;
static char *database;
static struct engine *engine;
static uint8_t noise[20 * MIB];

static int open_fresh(void **state)
{
	(void)state;
	static int count;
	config.clickhouse.database = database = mem_printf("%s%d", prefix, count++);
	must(engine = clickhouse_engine_open(&config, &err));
	return 0;
}

static int close_it(void **state)
{
	(void)state;
	engine->ops->close(engine);
	free(database);
	return 0;
}

static struct engine_snapshot row_of(int64_t number, int64_t start, size_t size)
{
	struct engine_snapshot row = { { .start = start,
					 .end = start + 10 * SECOND,
					 .received = start,
					 .samples = 1,
					 .bytes = (int64_t)size,
					 .host = "web1" },
				       "",
				       "",
				       .source = number % 7,
				       .mark = number + 1,
				       .dictionary = 5,
				       .data = noise + number,
				       .size = size };
	memcpy(row.entry.id, (const int64_t[]){ -number, INT64_MIN + number }, PROFILE_ID_BYTES);
	return row;
}

static void put(struct engine_snapshot row)
{
	must(engine->ops->write(engine, NULL, &row, 1, row.entry.received, &err));
	assert_true(row.added);
}

static void prune(int64_t now, int64_t in_use)
{
	for (bool more = true; more;)
		must(engine->ops->prune(engine, now, in_use, &more, &err));
}

static int64_t count_rows(const char *table)
{
	SCOPED(rows_deinit) struct rows rows = { 0 };
	must(link_select(clickhouse_of(engine)->link, &rows, &err, "SELECT count() FROM %s",
			 table));
	return rows_number(&rows);
}

struct seen {
	int64_t count, last_start, bytes;
	char text[256];
};

static bool see_entry(void *context, const struct store_entry *entry, struct error *own)
{
	(void)own;
	struct seen *seen = context;
	assert_true(entry->start >= seen->last_start);
	seen->last_start = entry->start;
	seen->count++;
	return true;
}

static bool see_row(void *context, const struct engine_snapshot *row, struct error *own)
{
	assert_true(memcmp(row->data, noise + row->mark - 1, row->size) == 0);
	((struct seen *)context)->bytes += (int64_t)row->size;
	return see_entry(context, &row->entry, own);
}

static struct seen scan(struct engine_scan range)
{
	struct seen seen = { 0 };
	must(engine->ops->scan(engine, &range, see_row, &seen, &err));
	return seen;
}

static struct seen scan_all(void)
{
	return scan((struct engine_scan){ 0, INT64_MAX });
}

static int64_t count_listed(enum profile_kind kind)
{
	struct seen seen = { 0 };
	must(engine->ops->list(engine, kind, 0, INT64_MAX, see_entry, &seen, &err));
	return seen.count;
}

static bool see_rollup(void *context, const struct engine_rollup *row, struct error *own)
{
	(void)own;
	struct seen *seen = context;
	assert_null(row->outline);
	assert_true(memcmp(row->stacks, noise + row->source, row->stacks_size) == 0);
	seen->count++;
	seen->bytes += (int64_t)row->stacks_size;
	return true;
}

static bool see_chunk(void *context, const struct engine_chunk *row, struct error *own)
{
	(void)own;
	struct seen *seen = context;
	assert_true(row->number > seen->last_start);
	assert_true(memcmp(row->data, noise + row->number, row->size) == 0);
	seen->last_start = row->number;
	seen->count++;
	return true;
}

static int64_t count_chunks(int64_t dictionary, int64_t after)
{
	struct seen seen = { 0 };
	must(engine->ops->read_chunks(engine, dictionary, after, see_chunk, &seen, &err));
	return seen.count;
}

static void put_chunk(struct engine *writer, int64_t dictionary, int64_t number, int64_t last_use,
		      size_t size)
{
	struct engine_chunk chunk = { dictionary, number, last_use, noise + number, size };
	must(writer->ops->write(writer, &chunk, NULL, 0, T0, &err));
}

TEST(long_replies_come_in_pages)
{
	enum { COUNT = 20000, LARGE = 9 * MIB };
	SCOPED(mem_release) struct engine_snapshot *rows = mem_zeroed(COUNT, sizeof(*rows));
	for (int64_t i = 0; i < COUNT; i++)
		rows[i] = row_of(i, T0 + i / 7 * 20 * SECOND, i < 3 ? LARGE : 10);
	must(engine->ops->write(engine, NULL, rows, COUNT, T0, &err));
	assert_int_equal(scan_all().bytes, 3 * LARGE + (COUNT - 3) * 10);
	assert_int_equal(count_listed(PROFILE_REGULAR), COUNT);
	struct engine_scan some = { T0 + MINUTE, T0 + 2 * MINUTE, T0 + 70 * SECOND,
				    (int64_t[]){ 1, 2 }, 2 };
	assert_int_equal(scan(some).count, 4);
	struct seen one = { 0 };
	must(engine->ops->get(engine, rows[12345].entry.id, see_row, &one, &err));
	assert_int_equal(one.last_start, rows[12345].entry.start);

	engine_tally_list tallies = { 0 };
	must(engine->ops->tally(engine, 0, 0, INT64_MAX, &tallies, &err));
	require(tallies.count > PAGE_ROWS);
	SCOPED(mem_release)
	struct engine_rollup *rollups = mem_zeroed(tallies.count, sizeof(*rollups));
	int64_t digests = 0;
	for (size_t i = 0; i < tallies.count; i++) {
		const struct engine_tally *tally = &tallies.items[i];
		assert_false(tally->rolled);
		digests += tally->digest;
		rollups[i] = (struct engine_rollup){ 0,
						     tally->source,
						     tally->start,
						     tally->digest + (i == 5),
						     T0,
						     "o",
						     noise + tally->source,
						     1,
						     i < 3 ? LARGE : 10 };
	}
	assert_int_equal(digests, COUNT * (COUNT + INT64_C(1)) / 2);
	must(engine->ops->write_rollups(engine, rollups, tallies.count, &err));
	must(engine->ops->write_rollups(engine, rollups + 6, 100, &err));
	struct seen read = { 0 };
	must(engine->ops->read_rollups(engine, 0, tallies.items, tallies.count, ENGINE_STACKS,
				       see_rollup, &read, &err));
	assert_int_equal(read.count, tallies.count - 1);
	tallies.count = 0;
	must(engine->ops->tally(engine, 0, T0 - 1, INT64_MAX, &tallies, &err));
	vec_each(tally, &tallies)
		read.count -= tally->rolled;
	assert_int_equal(read.count, 0);
	vec_free(&tallies);

	for (int64_t i = 0; i < 4; i++)
		put_chunk(engine, 5, (const int64_t[]){ 1, 3, 3, 4 }[i], T0, i < 2 ? LARGE : 10);
	assert_int_equal(count_chunks(5, 0), 3);
	assert_int_equal(count_chunks(5, 3), 1);
}

TEST(rows_that_raced_or_lost_their_data_are_told_apart)
{
	struct link *link = clickhouse_of(engine)->link;
	struct engine_snapshot rows[] = { row_of(1, T0, 10), row_of(2, T0, 10) };
	put(rows[0]);
	must(engine->ops->write(engine, NULL, rows, 2, T0, &err));
	assert_true(!rows[0].added && rows[1].added);

	SCOPED(buf_deinit) struct buf twin = { 0 };
	rows[0].mark = 100;
	entry_write(&twin, &rows[0]);
	must(link_insert(link, "entries (" ENTRY_COLUMNS ")", &twin, &err));
	assert_int_equal(count_listed(PROFILE_REGULAR), 2);
	assert_int_equal(scan_all().count, 3);
	assert_int_equal(scan_all().bytes, 20);
}

TEST(age_frees_every_table)
{
	put_chunk(engine, 5, 1, T0 + HOUR, 1000);
	put(row_of(1, T0, 1000));
	struct engine_rollup rollup = { 0, 1, T0, 2, T0, "o", "s", 1, 1 };
	must(engine->ops->write_rollups(engine, &rollup, 1, &err));
	struct engine *other = clickhouse_engine_open(&config, &err);
	must(other);
	put_chunk(other, 4, 1, T0 + 30 * DAY, 1000);
	prune(T0 + config.retention, 6);
	assert_int_equal(engine->ops->status(engine).first, T0);
	assert_int_equal(scan_all().count + count_rows("rollups") + count_chunks(5, 0), 3);

	prune(T0 + config.retention + 1, 6);
	assert_int_equal(engine->ops->status(engine).removed_by_age, 1);
	for (int i = 0; i < SLOT_TABLES; i++)
		assert_int_equal(count_rows(slot_table_names[i]), 0);
	assert_int_equal(count_chunks(5, 0), 0);
	assert_int_equal(count_chunks(4, 0), 1); // Its collector may still use it.
	other->ops->close(other);
	prune(T0 + config.retention + HOUR, 6);
	assert_int_equal(count_rows("chunks"), 0);
}

TEST(size_removes_the_oldest_even_within_one_instant)
{
	struct clickhouse *ch = clickhouse_of(engine);
	ch->config.max_bytes = MIB;
	for (int64_t i = 0; i < 6; i++) {
		struct engine_snapshot row = row_of(i, T0 + i * SECOND, 300 * KIB);
		row.entry.received = T0;
		put(row);
	}
	prune(T0, 1);
	struct store_status status = engine->ops->status(engine);
	assert_int_equal(status.removed_by_size, 3);
	assert_int_equal(status.snapshots, 3);
	assert_int_equal(status.first, T0 + 3 * SECOND);
	assert_in_range(status.bytes, 900 * KIB, MIB);
}

static bool see_name(void *context, const struct store_name *name, struct error *own)
{
	(void)own;
	struct seen *seen = context;
	if (!seen->count++)
		snprintf(seen->text, sizeof(seen->text), "%s|%s|%d", name->name, name->reason,
			 (int)name->snapshots);
	return true;
}

static bool see_note(void *context, const struct store_note *note, struct error *own)
{
	(void)own;
	struct seen *seen = context;
	seen->count++;
	snprintf(seen->text, sizeof(seen->text), "%s|%.*s", note->key, (int)note->size,
		 (const char *)note->data);
	return true;
}

static struct seen list_notes(const char *topic, int64_t now)
{
	struct seen seen = { 0 };
	must(engine->ops->list_notes(engine, topic, now, see_note, &seen, &err));
	return seen;
}

TEST(names_and_notes_are_text_and_are_purged)
{
	struct engine_snapshot row;
	for (int64_t i = 0; i < 3; i++) {
		row = row_of(i, T0 + i, 10);
		row.entry.kind = PROFILE_COPY;
		row.name = i ? ODD : "kept";
		row.reason = i == 2 ? "latest" : "earlier";
		put(row);
	}
	struct seen names = { 0 };
	must(engine->ops->list_names(engine, 10, see_name, &names, &err));
	assert_string_equal(names.text, ODD "|latest|2");
	assert_int_equal(count_listed(PROFILE_COPY), 3);
	must(engine->ops->get(engine, row.entry.id, see_row, &(struct seen){ 0 }, &err));
	must(engine->ops->remove_named(engine, ODD, &err));
	assert_false(engine->ops->get(engine, row.entry.id, see_row, &(struct seen){ 0 }, &err));
	assert_int_equal(err.code, ENOENT);
	assert_int_equal(engine->ops->status(engine).named, 1);

	const struct store_note notes[] = { { ODD, ODD, T0 + 1, INT64_MAX, "new", 3 },
					    { ODD, ODD, T0, INT64_MAX, "old", 3 },
					    { "ended", "a", T0, INT64_MAX },
					    { "ended", "a", T0 + 1, T0 + 1 } };
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		must(engine->ops->put_note(engine, &notes[i], &err));
	assert_string_equal(list_notes(ODD, T0).text, ODD "|new");

	int64_t now = T0, deadline = clock_monotonic() + MINUTE;
	while (count_rows("named") > 1 || count_rows("notes WHERE topic = 'ended'")) {
		assert_true(clock_monotonic() < deadline);
		prune(now += DAY, 1);
		assert_int_equal(list_notes("ended", now).count, 0);
		assert_int_equal(count_listed(PROFILE_COPY), 1);
		usleep(100 * 1000);
	}
	assert_int_equal(list_notes(ODD, now).count, 1);
	put(row);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return EXIT_USAGE;
	store_config_init(&config, NULL);
	config.clickhouse.url = argv[1];
	prefix = argv[2];
	config.clickhouse.cluster = argv[3];
	for (size_t i = 0; i < sizeof(noise); i += sizeof(uint64_t))
		memcpy(noise + i, &(uint64_t){ hash_u64(i) }, sizeof(uint64_t));
#define CASE(name) cmocka_unit_test_setup_teardown(name, open_fresh, close_it)
	const struct CMUnitTest tests[] = {
		CASE(long_replies_come_in_pages),
		CASE(rows_that_raced_or_lost_their_data_are_told_apart),
		CASE(age_frees_every_table),
		CASE(size_removes_the_oldest_even_within_one_instant),
		CASE(names_and_notes_are_text_and_are_purged),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
