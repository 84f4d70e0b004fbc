#include "profile/waiters.h"

#include <errno.h>
#include <inttypes.h>

#include "base/units.h"
#include "profile/causes.h"
#include "profile/function_match.h"
#include "profile/pieces.h"
#include "profile/sample_key.h"

#define NAMES_TOLD 3

struct search {
	struct profile *profile;
	const struct view *view;
	uint32_t *frames; // For each stack, the one that matches.
	double *weights; // For each stack, of the waits that the selector takes.
	struct map verdicts; // A thread and a label set, to 1 + the selector's.
	size_t waits, selected, unselected_matches;
	int64_t longest; // Of the waits that are only too short.
};

static void search_deinit(struct search *s)
{
	free(s->frames);
	free(s->weights);
	map_deinit(&s->verdicts);
}

static enum selector_verdict verdict_on(struct search *s, const struct profile_sample *wait)
{
	uint64_t key = (uint64_t)wait->thread << 32 | wait->labels;
	if (!map_get(&s->verdicts, key))
		map_put(&s->verdicts, key,
			1 + selector_test_sample(s->view->selector, s->profile, wait, NULL));
	return (enum selector_verdict)(map_get(&s->verdicts, key) - 1);
}

static bool explain_none(struct search *s, struct error *err)
{
	const char *wanted = s->view->while_waiting_in;
	if (!s->waits)
		return error_set(err, ENOENT,
				 "there is no off-CPU time%s to find \"%.64s\" in; `perfsnap "
				 "record` and --off-cpu capture it",
				 s->view->selector || s->view->since || s->view->until
					 ? " in what was selected"
					 : "",
				 wanted);
	if (s->longest)
		return error_set(err, ENOENT, "no wait in \"%.64s\" lasted %s; the longest took %s",
				 wanted, units_duration(s->view->min_wait).text,
				 units_duration(s->longest).text);
	if (s->unselected_matches || !s->selected)
		return error_set(err, ENOENT, "no wait in \"%.64s\" matches the selector", wanted);
	SCOPED(buf_deinit) struct buf names = { 0 };
	bool alike = function_match_suggest(s->profile, s->weights, wanted, &names);
	return error_set(err, ENOENT, "no thread waited in \"%.64s\"%s%s", wanted,
			 !names.size ? ""
			 : alike     ? "; similar names: "
				     : "; threads did in ",
			 buf_text(&names));
}

// Only the first few notices are shown.
static void insert_notice(struct profile *profile, size_t at, const char *text)
{
	size_t before = profile->notices.count;
	profile_add_notice(profile, text);
	if (profile->notices.count == before || at >= before)
		return;
	uint32_t *notices = profile->notices.items, added = notices[before];
	memmove(notices + at + 1, notices + at, (before - at) * sizeof(*notices));
	notices[at] = added;
}

static void tell(struct search *s, const wait_list *waits)
{
	struct profile *profile = s->profile;
	SCOPED(strtab_deinit) struct strtab names = { 0 };
	SCOPED(map_deinit) struct map frames = { 0 };
	SCOPED(buf_deinit) struct buf text = { 0 };
	struct profile_sample sum = { 0 };
	vec_each(wait, waits) {
		sample_add(&sum, *wait);
		uint32_t frame = s->frames[(*wait)->stack];
		if (map_get(&frames, frame))
			continue;
		map_put(&frames, frame, 1);
		text.size = 0;
		profile_append_frame_name(profile, frame, &text);
		strtab_add(&names, text.data, text.size);
	}
	text.size = 0;
	buf_printf(&text,
		   "this is what other threads did during %" PRIu64 " wait%s of %s in all, in ",
		   sum.count, sum.count == 1 ? "" : "s", units_duration(sum.weight).text);
	for (uint32_t i = 0; i < MIN(names.entries.count, NAMES_TOLD); i++)
		buf_printf(&text, "%s%.200s", i ? ", " : "", strtab_text(&names, i));
	if (names.entries.count > NAMES_TOLD)
		buf_printf(&text, " and %zu more", names.entries.count - NAMES_TOLD);
	insert_notice(profile, 0, buf_text(&text));
}

void waiters_tell_cause(struct profile *profile)
{
	struct output_options options = { .usual_event = OUTPUT_ON_AND_OFF_CPU };
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, &options, 0, &(struct error){ 0 }))
		return;
	SCOPED(causes_deinit) struct causes causes = causes_of(&tree);
	if (!causes.list.count || causes.list.items[0].blamed <= 0)
		return;
	SCOPED(mem_release)
	char *text = mem_printf("%.0f%% of it was in, or waiting on, %s",
				100 * (double)causes.list.items[0].total /
					(double)MAX(tree.nodes.items[0].total, 1),
				causes.list.items[0].name);
	insert_notice(profile, 1, text);
}

bool waiters_find(struct profile *profile, const struct view *view, wait_list *waits,
		  struct error *err)
{
	SCOPED(search_deinit)
	struct search s = { profile, view, function_match_stacks(profile, view->while_waiting_in),
			    mem_zeroed(profile->stacks.count, sizeof(*s.weights)) };
	uint32_t event = wait_event(profile);
	vec_each(wait, &profile->samples) {
		if (wait->event != event || !wait_length(wait))
			continue;
		s.waits++;
		enum selector_verdict verdict = verdict_on(&s, wait);
		if (verdict == SELECTOR_TOO_COSTLY) {
			vec_free(waits);
			return selector_too_costly(err);
		}
		if (verdict != SELECTOR_YES) {
			s.unselected_matches += s.frames[wait->stack] != 0;
			continue;
		}
		s.selected++;
		s.weights[wait->stack] += (double)wait->weight;
		if (!s.frames[wait->stack])
			continue;
		struct piece piece = piece_of(profile, wait);
		if (piece_whole_length(&piece) >= view->min_wait)
			vec_push(waits, wait);
		else
			s.longest = MAX(s.longest, piece_whole_length(&piece));
	}
	if (!waits->count)
		return explain_none(&s, err);
	tell(&s, waits);
	return true;
}
