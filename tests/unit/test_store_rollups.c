// That rollups give the same answers as snapshots, whatever the engine.
#include "store_fixture.h"

#include <inttypes.h>

#include "profile/tree.h"
#include "profile/waiting.h"
#include "tools/collector/store/summary.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			rollups_give_what_snapshots_give_late_and_replayed_ones_included, set_up,
			tear_down),
		cmocka_unit_test_setup_teardown(a_sender_of_nonsense_can_be_left_out, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(outlines_of_rollups_give_the_same_steps, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(the_widest_nodes_are_those_of_the_whole_tree,
						set_up, tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
