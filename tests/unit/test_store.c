// What a store must do, whatever its engine. It is ClickHouse if PERFSNAP_TEST_CLICKHOUSE holds a
// URL, with the cluster in PERFSNAP_TEST_CLUSTER if that is set; and otherwise SQLite.
#include "unit.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "made_fleet.h"
#include "profile/snapshot.h"
#include "profile/tree.h"
#include "profile/waiting.h"
#include "temp_folder.h"
#include "tools/collector/store/engine.h"
#include "tools/collector/store/reading.h"
#include "tools/collector/store/summary.h"

#define T0 MADE_T0

static struct store_config config;
static struct store *store;
static made_fleet stored;
static struct error err;
static int64_t now;

static int set_up(void **state)
{
	static char database[64];
	uint64_t noise;
	random_bytes(&noise, sizeof(noise));
	snprintf(database, sizeof(database), "conformance_%" PRIx64, noise);
	store_config_init(&config, "data");
	config.rollup_delay = 0;
	config.clickhouse.url = getenv("PERFSNAP_TEST_CLICKHOUSE");
	config.clickhouse.database = database;
	config.clickhouse.cluster = getenv("PERFSNAP_TEST_CLUSTER");
	now = clock_wall();
	return temp_folder_enter(state);
}

static int tear_down(void **state)
{
	store_close(store);
	store = NULL;
	made_fleet_deinit(&stored);
	return temp_folder_leave(state);
}

#define must(call)                                           \
	do {                                                 \
		if (!(call)) {                               \
			fail_msg("%s: %s", #call, err.text); \
			abort();                             \
		}                                            \
	} while (0)

static void reopen(void)
{
	store_close(store);
	must(store = store_open(&config, &err));
}

static bool try_put(const struct profile *snapshot, bool *added)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	must(snapshot_encode(snapshot, &file, &err));
	return store_put(store, snapshot, &file, now, added, &err);
}

static bool put(const struct profile *snapshot)
{
	bool added;
	must(try_put(snapshot, &added));
	return added;
}

static void count_added(void *context, bool added, const struct error *failure)
{
	*(_Atomic int *)context += added && !failure;
}

// Two hosts, from `first` on, at the given pace. The last one waits for all.
static void fill(unsigned first, int64_t from, int64_t to, int64_t every)
{
	static _Atomic int added;
	size_t before = stored.count;
	added = 0;
	for (int64_t start = from; start < to; start += every) {
		for (unsigned host = first; host < first + 2; host++) {
			vec_push(&stored, made_snapshot(host, start));
			struct buf file = { (uint8_t *)"", 2000 };
			store_submit(store, stored.items[stored.count - 1], &file, now, count_added,
				     &added);
		}
	}
	assert_false(put(stored.items[stored.count - 1]));
	assert_int_equal(added, stored.count - before);
}

static void prune(void)
{
	for (bool more = true; more;)
		must(store_prune(store, now, &more, &err));
}

static bool go_on(void *context, size_t bytes, struct error *failure)
{
	(void)context;
	(void)bytes;
	(void)failure;
	return true;
}

struct question {
	int64_t since, until;
	const char *select;
	struct output_options options;
};

static void check_merge(const struct question *question, bool summed)
{
	SCOPED(selector_release)
	struct selector *selector = selector_create(question->select ? question->select : "", &err);
	struct view view = { question->since, question->until, selector, true, true };
	const char *group_by = question->options.group_by;
	struct store_reading reading = { &view, summed ? (group_by ? group_by : "") : NULL,
					 .check = go_on };
	SCOPED(profile_release) struct profile *got = store_merge(store, &reading, &err);
	SCOPED(profile_release) struct profile *wanted = made_fleet_merge(&stored, &view);
	must(got);
	SCOPED(mem_release) char *got_text = made_summary(got, &question->options);
	SCOPED(mem_release) char *wanted_text = made_summary(wanted, &question->options);
	assert_contains(wanted_text, "app");
	assert_string_equal(got_text, wanted_text);
}

static void check_everything(void)
{
	check_merge(&(struct question){ 1 }, true);
	check_merge(&(struct question){ 1 }, false);
}

static struct profile *get(const struct profile *snapshot)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	if (!store_get(store, snapshot->id, &file, &err))
		return NULL;
	return snapshot_decode(file.data, file.size, GIB, &err);
}

static bool holds(const struct profile *snapshot)
{
	SCOPED(profile_release) struct profile *got = get(snapshot);
	must(got || err.code == ENOENT);
	return got;
}

static bool count_entry(void *context, const struct store_entry *entry, struct error *failure)
{
	(void)failure;
	*(int64_t *)context += entry->samples;
	return true;
}

TEST(a_snapshot_counts_once_and_comes_back_whole)
{
	reopen();
	vec_push(&stored, made_snapshot(0, T0));
	const struct profile *snapshot = stored.items[0];
	assert_true(put(snapshot));
	assert_false(put(snapshot));
	reopen();
	assert_false(put(snapshot));
	fill(1, T0, T0 + MINUTE, 10 * SECOND);
	check_everything();

	SCOPED(profile_release) struct profile *got = get(snapshot);
	must(got);
	struct output_options options = { "all", "period", "host,pod,pid,tid,thread,waker,event" };
	SCOPED(mem_release) char *got_text = made_summary(got, &options);
	SCOPED(mem_release) char *wanted_text = made_summary(snapshot, &options);
	assert_string_equal(got_text, wanted_text);
	assert_memory_equal(got->id, snapshot->id, sizeof(got->id));
	assert_int_equal(got->frames.count, snapshot->frames.count);
	assert_int_equal(got->series.items[0].points.count, 5);

	int64_t samples = 0;
	must(store_list(store, PROFILE_REGULAR, T0 + 5 * SECOND, T0 + 20 * SECOND, count_entry,
			&samples, &err));
	assert_int_equal(samples, 5 * 30);
}

static const struct question questions[] = {
	{ 1 },
	{ T0 + 3 * MINUTE + 4321 * MILLISECOND, T0 + 7 * HOUR + 13 * MINUTE + 5 * SECOND },
	{ T0 + 5 * SECOND, T0 + 8 * HOUR, NULL, { WAIT_EVENT, "period", "wait,host" } },
	{ T0 + HOUR, 0, "{host=\"h1\",pod=~\"p[12]\"}", { .group_by = "pod,span" } },
	{ T0, T0 + 6 * HOUR, "{span=\"q1\"}", { "all", "period", "event", .no_inline = true } },
	{ T0, T0 + HOUR, NULL, { .value = "samples" } },
	{ T0, T0 + HOUR, "{tid=\"103\"}", { .group_by = "pid" } },
	{ T0, T0 + HOUR, "{waker=\"a\"}", { WAIT_EVENT } },
};

static void check_questions(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(questions); i++)
		check_merge(&questions[i], true);
}

// Of a query for everything.
static int64_t snapshots_needed(void)
{
	int64_t before = store_status(store).snapshots_read;
	check_merge(&questions[0], true);
	return store_status(store).snapshots_read - before;
}

TEST(rollups_give_what_snapshots_give_late_and_replayed_ones_included)
{
	reopen();
	fill(0, T0, T0 + 4 * MINUTE, 30 * SECOND);
	fill(0, T0 + 5 * MINUTE, T0 + 8 * HOUR, 53 * MINUTE);
	fill(0, T0 + 6 * HOUR - 5 * SECOND, T0 + 6 * HOUR,
	     MINUTE); // They reach into the next bucket.
	check_questions();
	assert_int_equal(snapshots_needed(), stored.count);

	must(store_roll_up(store, now, &err));
	assert_int_equal(snapshots_needed(), 0);
	check_questions();

	assert_false(put(stored.items[3]));
	assert_int_equal(snapshots_needed(), 0);
	reopen();
	fill(1, T0 + 70 * SECOND, T0 + 71 * SECOND, MINUTE);
	assert_int_equal(snapshots_needed(), 4 + 2); // Only their own two minutes, of their hosts.
	check_questions();
	must(store_roll_up(store, now, &err));
	assert_int_equal(snapshots_needed(), 0);
	check_questions();
	assert_int_equal(store_status(store).rollups_made, 2 * ENGINE_TIERS);
}

TEST(a_sender_of_nonsense_can_be_left_out)
{
	reopen();
	fill(0, T0, T0 + MINUTE, 10 * SECOND);
	// It starts long before the range, with too many events, and waits that last for a month.
	SCOPED(profile_release) struct profile *odd = made_snapshot(7, T0 - 9 * DAY);
	uint32_t waits = wait_event(odd);
	for (int i = 0; i < 1500; i++)
		vec_push(&odd->samples, (struct profile_sample){ odd->start, 30 * DAY, 1, waits });
	SCOPED(profile_release) struct profile *crowd = made_snapshot(7, T0);
	crowd->events.items[0].unit = profile_string(crowd, "parsecs");
	while (crowd->events.count < PROFILE_MAX_EVENTS) {
		SCOPED(mem_release) char *name = mem_printf("e%zu", crowd->events.count);
		profile_event(crowd, name, "", 0);
	}
	put(crowd);
	put(odd);
	int64_t samples = 0;
	must(store_list(store, PROFILE_REGULAR, T0 + HOUR, T0 + DAY, count_entry, &samples, &err));
	assert_int_equal(samples, 30);
	must(store_roll_up(store, now, &err));
	assert_int_equal(store_status(store).rollups_made, 3 * ENGINE_TIERS);
	check_merge(&(struct question){ T0, 0, "{host!=\"h7\"}" }, true);
}

struct outline {
	const struct view *view;
	int64_t step, weights[2][64], covered;
	summary_list gpu;
};

static bool add_outline(void *context, struct profile *from, bool summed, struct error *failure)
{
	struct outline *outline = context;
	struct merge *merge = merge_create(outline->view);
	require(merge_add_linked(merge, from, &(struct merge_link){ .summed = summed }, failure));
	SCOPED(profile_release) struct profile *profile = merge_finish(merge);
	vec_each(sample, &profile->samples) {
		bool waits = sample->event == wait_event(profile);
		int64_t *at = &outline->weights[waits][(sample->time - T0) / outline->step];
		int64_t edge = sample->time - sample->time % outline->step + outline->step;
		int64_t beyond = waits ? MAX(wait_end(sample) - edge, 0) : 0;
		at[0] += sample->weight - beyond;
		at[1] += beyond;
	}
	outline->covered += profile->end - profile->start;
	vec_each(gap, &profile->gaps)
		outline->covered -= gap->end - gap->start;
	for (size_t i = 0; i < profile->series.count; i += summary_width(profile, i))
		summary_add_series(&outline->gpu, outline->step, profile, i);
	return true;
}

static struct outline read_outline(const struct view *view, int64_t step, bool exact)
{
	struct outline outline = { view, step };
	struct store_reading reading = { view, "", exact ? 0 : step, true, .check = go_on };
	must(store_scan_outlines(store, &reading, add_outline, &outline, &err));
	summary_settle(&outline.gpu, step);
	return outline;
}

TEST(outlines_of_rollups_give_the_same_steps)
{
	reopen();
	fill(0, T0 + 5 * SECOND, T0 + 3 * MINUTE, 20 * SECOND);
	fill(0, T0 + 10 * MINUTE, T0 + 7 * HOUR, 47 * MINUTE);
	must(store_roll_up(store, now, &err));
	const int64_t steps[] = { 10 * SECOND, 30 * SECOND, 2 * MINUTE, 10 * MINUTE };
	for (size_t i = 0; i < 2 * ARRAY_SIZE(steps); i++) {
		int64_t step = steps[i / 2], read = store_status(store).rollups_read;
		struct view view = { T0 + (int64_t)(i % 2) * 7 * SECOND, T0 + 60 * step };
		struct outline got = read_outline(&view, step, false);
		struct outline wanted = read_outline(&view, step, true);
		assert_true(store_status(store).rollups_read > read);
		assert_memory_equal(got.weights, wanted.weights, sizeof(got.weights));
		assert_true(wanted.weights[0][0] && wanted.weights[1][0]);
		assert_int_equal(got.covered, wanted.covered);
		require(got.gpu.count == wanted.gpu.count && got.gpu.count);
		for (size_t k = 0; k < got.gpu.count; k++) {
			const struct summary *a = &got.gpu.items[k], *b = &wanted.gpu.items[k];
			assert_true(a->time == b->time && a->count == b->count &&
				    a->min == b->min && a->max == b->max);
			assert_float_equal(a->sum, b->sum, 1e-3);
		}
		vec_free(&got.gpu);
		vec_free(&wanted.gpu);
	}
}

// The nodes that are wider than `least`. The caller frees it.
static char *wide_nodes(const struct profile *profile, const struct output_options *options,
			int64_t least, size_t *count)
{
	SCOPED(tree_deinit) struct tree tree;
	must(tree_init(&tree, profile, options, 0, &err));
	struct buf text = { 0 };
	*count = 0;
	vec_each(node, &tree.nodes) {
		if (node->total <= least || strcmp(tree_name(&tree, node), STORE_NARROW) == 0)
			continue;
		++*count;
		tree_append_path(&tree, (uint32_t)(node - tree.nodes.items), ";", &text);
		buf_printf(&text, " %" PRId64 " %" PRId64 "\n", node->total, node->self);
	}
	return buf_text(&text);
}

TEST(the_widest_nodes_are_those_of_the_whole_tree)
{
	config.dictionary_memory = 32 * KIB; // So that there are several dictionaries.
	reopen();
	fill(0, T0, T0 + 5 * MINUTE, 10 * SECOND);
	must(store_roll_up(store, now, &err));
	struct view view = { T0, .drop_times = true, .drop_series = true };
	SCOPED(profile_release) struct profile *whole = made_fleet_merge(&stored, &view);
	for (int i = 0; i < 4; i++) {
		struct output_options options = { NULL, "period", i & 1 ? "pod" : "", i & 2 };
		size_t count, shown;
		int64_t least = 150 * MILLISECOND, samples = 0;
		SCOPED(mem_release) char *wanted = wide_nodes(whole, &options, least, &count);
		struct store_widest widest = { count, &options, options.no_inline };
		struct store_reading reading = { &view, options.group_by, .widest = &widest,
						 .check = go_on };
		SCOPED(profile_release) struct profile *part = store_merge(store, &reading, &err);
		must(part);
		SCOPED(mem_release) char *got = wide_nodes(part, &options, least, &shown);
		assert_string_equal(got, wanted);
		assert_true(count > 20 && widest.hidden_nodes > 20 &&
			    part->stacks.count < 2 * count);
		vec_each(sample, &part->samples)
			samples += sample->event ? 0 : (int64_t)sample->count;
		assert_int_equal(samples, 30 * stored.count);
		assert_true(widest.cut_weight > 0 && widest.unnamed_weight > 0);
	}
}

// Its stacks are nearly all of its size, and no other snapshot has them.
static struct profile *bulky(int64_t start)
{
	struct profile *snapshot = made_snapshot(0, start);
	vec_each(sample, &snapshot->samples) {
		uint8_t noise[2000];
		random_bytes(noise, sizeof(noise));
		SCOPED(buf_deinit) struct buf name = { 0 };
		text_append_hex(&name, noise, sizeof(noise));
		sample->stack = profile_stack(
			snapshot, 0, profile_named_frame(snapshot, buf_text(&name), FRAME_NATIVE));
	}
	return snapshot;
}

TEST(old_snapshots_go_with_their_rollups_and_stacks)
{
	config.retention = DAY;
	reopen();
	SCOPED(profile_release) struct profile *old = bulky(T0);
	put(old);
	for (int i = 1; i < 12; i++) {
		SCOPED(profile_release) struct profile *more = bulky(T0 + 10 * SECOND * i);
		put(more);
	}
	must(store_roll_up(store, now, &err));
	now += 18 * HOUR;
	fill(0, T0 + 5 * SECOND, T0 + MINUTE, 10 * SECOND); // Age goes by arrival.
	must(store_roll_up(store, now, &err));
	prune();
	int64_t bytes = store_status(store).bytes;
	assert_true(holds(old) && bytes > 800000);

	now += 12 * HOUR;
	prune();
	assert_false(holds(old));
	check_everything();
	must(store_roll_up(store, now, &err));
	check_everything();
	assert_true(store_status(store).bytes < bytes / 3);
	assert_int_equal(store_status(store).snapshots, stored.count);
}

TEST(past_the_size_limit_the_earliest_arrivals_go_with_their_stacks)
{
	config.max_bytes = MIB;
	config.retention = 4 * HOUR;
	reopen();
	for (int i = 0; i < 30; i++, now += 2 * MINUTE) {
		vec_push(&stored, bulky(T0 + 10 * SECOND * i));
		put(stored.items[i]);
		prune();
	}
	assert_true(store_status(store).bytes <= (int64_t)MIB);
	while (!holds(stored.items[0])) {
		profile_destroy(stored.items[0]);
		vec_remove(&stored, 0, 1);
	}
	assert_in_range(stored.count, 4, 15);
	check_everything();
}

static bool list_name(void *context, const struct store_name *name, struct error *failure)
{
	(void)failure;
	buf_printf(context, "%s:%s:%" PRId64 " ", name->name, name->reason, name->snapshots);
	return true;
}

static void check_names(const char *wanted)
{
	SCOPED(buf_deinit) struct buf names = { 0 };
	must(store_list_names(store, 10, list_name, &names, &err));
	assert_string_equal(buf_text(&names), wanted);
}

TEST(named_snapshots_do_not_age_and_count_in_no_total)
{
	reopen();
	const char *odd = "x'); DROP TABLE snapshot; -- \\ \"";
	for (int i = 0; i < 3; i++, now += SECOND) {
		SCOPED(profile_release) struct profile *copy = made_snapshot(0, T0 + i * MINUTE);
		copy->kind = PROFILE_COPY;
		copy->name = profile_string(copy, i == 1 ? "b" : odd);
		copy->reason = profile_string(copy, i ? "new" : "old");
		put(copy);
	}
	now += 30 * DAY;
	fill(0, T0, T0 + 1, MINUTE);
	prune();
	check_everything();
	check_names("x'); DROP TABLE snapshot; -- \\ \":new:2 b:new:1 ");
	int64_t start, end;
	must(store_named_range(store, odd, &start, &end, &err));
	assert_true(start == T0 && end == T0 + 130 * SECOND);
	must(store_remove_named(store, odd, &err));
	check_names("b:new:1 ");
	assert_false(store_remove_named(store, odd, &err));
	assert_int_equal(err.code, ENOENT);
}

static bool list_note(void *context, const struct store_note *note, struct error *failure)
{
	(void)failure;
	buf_printf(context, "%s=%.*s ", note->key, (int)note->size, (const char *)note->data);
	return true;
}

TEST(the_latest_note_holds_until_it_expires)
{
	reopen();
	const struct store_note notes[] = {
		{ "t", "b'", now + 2, now + HOUR, "later", 5 },
		{ "t", "b'", now + 1, now + DAY, "earlier", 7 },
		{ "t", "a", now, now + DAY, "x", 1 },
		{ "u", "c", now, now + DAY, "y", 1 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		must(store_put_note(store, &notes[i], &err));
	reopen();
	SCOPED(buf_deinit) struct buf text = { 0 };
	must(store_list_notes(store, "t", now + 5, list_note, &text, &err));
	must(store_list_notes(store, "t", now + HOUR, list_note, &text, &err));
	assert_string_equal(buf_text(&text), "a=x b'=later a=x ");
}

// The real engine, with the faults of a network and of collectors that race.
static struct {
	const struct engine_ops *real;
	struct engine_ops ops;
	enum { DELIVERED, REQUEST_LOST, REPLY_LOST } fate;
	bool lagging; // Rows come without their data.
} faulty;

static bool faulty_write(struct engine *engine, const struct engine_chunk *chunk,
			 struct engine_snapshot *rows, size_t count, int64_t time,
			 struct error *failure)
{
	return (faulty.fate == REQUEST_LOST ||
		faulty.real->write(engine, chunk, rows, count, time, failure)) &&
	       (faulty.fate == DELIVERED || error_set(failure, EAGAIN, "no reply"));
}

struct doubling {
	engine_snapshot_visitor *visit;
	void *context;
};

static bool visit_twice(void *context, const struct engine_snapshot *row, struct error *failure)
{
	struct doubling *doubling = context;
	struct engine_snapshot first = *row, second = *row;
	first.size = second.size = faulty.lagging ? 0 : row->size;
	first.mark /= 2;
	second.mark -= first.mark;
	return doubling->visit(doubling->context, &first, failure) &&
	       doubling->visit(doubling->context, &second, failure);
}

static bool faulty_scan(struct engine *engine, const struct engine_scan *scan,
			engine_snapshot_visitor *visit, void *context, struct error *failure)
{
	return faulty.real->scan(engine, scan, visit_twice, &(struct doubling){ visit, context },
				 failure);
}

TEST(failed_writes_and_doubled_or_late_rows_change_no_total)
{
	struct engine *engine = (config.clickhouse.url ? clickhouse_engine_open
						       : sqlite_engine_open)(&config, &err);
	must(engine);
	faulty.real = engine->ops;
	faulty.ops = *engine->ops;
	faulty.ops.write = faulty_write;
	faulty.ops.scan = faulty_scan;
	engine->ops = &faulty.ops;
	engine->write_period = 0;
	must(store = store_open_engine(&config, engine, &err));
	for (int i = 0; i < 6; i++) {
		vec_push(&stored, made_snapshot(0, T0 + 10 * SECOND * i));
		faulty.fate = i % 3;
		assert_int_equal(try_put(stored.items[i], &(bool){ false }),
				 faulty.fate == DELIVERED);
	}
	faulty.fate = DELIVERED;
	for (int i = 0; i < 6; i++)
		assert_int_equal(put(stored.items[i]), i % 3 == REQUEST_LOST);
	check_everything();
	faulty.lagging = true;
	must(store_roll_up(store, now, &err));
	faulty.lagging = false;
	must(store_roll_up(store, now, &err));
	assert_int_equal(snapshots_needed(), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_snapshot_counts_once_and_comes_back_whole, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(
			rollups_give_what_snapshots_give_late_and_replayed_ones_included, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(outlines_of_rollups_give_the_same_steps, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_sender_of_nonsense_can_be_left_out, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(the_widest_nodes_are_those_of_the_whole_tree,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(old_snapshots_go_with_their_rollups_and_stacks,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			past_the_size_limit_the_earliest_arrivals_go_with_their_stacks, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(named_snapshots_do_not_age_and_count_in_no_total,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(the_latest_note_holds_until_it_expires, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(
			failed_writes_and_doubled_or_late_rows_change_no_total, set_up, tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
