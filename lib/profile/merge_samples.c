// Selects samples, cuts waits, and adds them to a merge.
#include <errno.h>

#include "profile/merge_state.h"

#define PIECES_HELD 16384 // Beyond those of waits that are still open.
#define MAX_CUTS (4 * MIB) // Of one profile's waits, at the edges of spans.
#define PIECE_STEPS 64 // What a join pays for a piece, which bounds their memory.

#define WAKER_KEYS WAIT_WAKER, WAIT_WAKER_PID, WAIT_WAKER_TID
#define WAITER_KEYS "process", "pid", "thread", "tid", WAIT_KIND, WAKER_KEYS
#define PLACE_KEYS                                                                              \
	"cgroup", "container", "container_id", "image", "service", "unit", "slurm_job", "rank", \
		"namespace", "pod", "pod_uid", "workload", "workload_kind"

const char *const merge_waiter_keys[] = { WAITER_KEYS, NULL };
const char *const merge_job_keys[] = { WAITER_KEYS,   PLACE_KEYS,	   GPU_DEVICE_KEYS,
				       GPU_JOB_LABEL, GPU_BYSTANDER_LABEL, NULL };
const char *const merge_task_keys[] = { "pid", "tid", "thread", NULL };
const char *const merge_waker_keys[] = { WAKER_KEYS, NULL };

// A piece may learn its waker from another, which may be in another span.
static const char *const late_keys[] = { WAKER_KEYS, SPAN_LABEL, NULL };
static const char *const late_and_waiter_keys[] = { WAITER_KEYS, SPAN_LABEL, NULL };

bool view_needs_whole_waits(const struct view *view)
{
	return view_asks_of_waits(view) || selector_mentions(view->selector, merge_waker_keys);
}

static const char *look_up(void *context, const char *key)
{
	struct pass *pass = context;
	if (pass->span && strcmp(key, SPAN_LABEL) == 0)
		return pass->span;
	if (pass->thread && pass->member && strcmp(key, GPU_JOB_LABEL) == 0)
		return pass->member->name;
	if (pass->thread && pass->bystander && strcmp(key, GPU_BYSTANDER_LABEL) == 0)
		return pass->bystander;
	const char *value =
		selector_sample_label(pass->from, pass->thread, pass->labels, key, pass->scratch);
	// A series has no thread, and says in its labels which process it is about.
	return value || pass->thread ? value : profile_label_value(pass->from, pass->labels, key);
}

static bool ask(struct pass *pass, const char *const *ignored, bool skip_absent)
{
	struct merge *merge = pass->merge;
	if (merge->too_costly)
		return false;
	enum selector_verdict verdict =
		selector_test_without(merge->view.selector, ignored, look_up, pass, skip_absent);
	merge->too_costly = verdict == SELECTOR_TOO_COSTLY;
	return verdict == SELECTOR_YES;
}

bool pass_selects(struct pass *pass, uint32_t labels, bool skip_absent)
{
	pass->thread = 0;
	pass->labels = labels;
	pass->span = NULL;
	return ask(pass, pass->merge->ignored, skip_absent);
}

// Also sets pass->variant.
static bool selects_sample(struct pass *pass, uint32_t thread, struct variant variant)
{
	variant.job = pass->member ? pass->member->name : NULL;
	variant.bystander = pass->bystander;
	if (!pass->variants.count ||
	    memcmp(&pass->variants.items[pass->variant], &variant, sizeof(variant)) != 0)
		pass->variant = intern_item(&pass->variant_index, &pass->variants, variant);
	if (!pass->merge->view.selector)
		return true;
	uint64_t key = (uint64_t)thread << 32 | pass->variant;
	uint64_t verdict = map_get(&pass->verdicts, key);
	if (!verdict) {
		const char *const *ignored = pass->merge->ignored;
		if (variant.piece)
			ignored = ignored ? late_and_waiter_keys : late_keys;
		pass->thread = thread;
		pass->labels = variant.labels;
		pass->span = variant.span;
		verdict = 1 + ask(pass, ignored, false);
		map_put(&pass->verdicts, key, verdict);
	}
	return verdict == 2;
}

static void add_sample(struct merge *merge, struct profile_sample sample)
{
	if (merge->view.drop_times) {
		struct sample_key key = sample_key_of(&sample);
		uint32_t at = intern_item(&merge->index, &merge->keys, key);
		if (at < merge->profile->samples.count) {
			sample_add(&merge->profile->samples.items[at], &sample);
			return;
		}
	}
	vec_push(&merge->profile->samples, sample);
}

// Of the last variant.
static uint32_t copy_labels(struct pass *pass)
{
	const struct variant *row = &pass->variants.items[pass->variant];
	uint32_t labels = copier_lasting_labels(&pass->copier, row->labels);
	if (!row->span && !row->job)
		return labels;
	if (!map_get(&pass->variant_labels, pass->variant)) {
		const char *more[][2] = { { SPAN_LABEL, row->span },
					  { GPU_JOB_LABEL, row->job },
					  { GPU_BYSTANDER_LABEL, row->bystander } };
		for (size_t i = 0; i < ARRAY_SIZE(more); i++)
			if (more[i][1] && copier_keeps(&pass->copier, more[i][0]))
				labels = profile_label_with(pass->merge->profile, labels,
							    more[i][0], more[i][1]);
		map_put(&pass->variant_labels, pass->variant, (uint64_t)labels + 1);
	}
	return (uint32_t)(map_get(&pass->variant_labels, pass->variant) - 1);
}

// Only a profile that gives samples has a say in the period.
static struct profile_sample copy_sample(struct pass *pass, struct profile_sample sample,
					 uint32_t event)
{
	int64_t period = pass->from->events.items[sample.event].period;
	int64_t *merged = &pass->merge->profile->events.items[event].period;
	if (period > 0 && (!*merged || period < *merged))
		*merged = period;
	sample.event = event;
	sample.thread = copier_thread(&pass->copier, sample.thread);
	struct copier *code = pass->link ? pass->link->code : &pass->copier;
	sample.stack = code ? copier_stack(code, sample.stack) : sample.stack;
	sample.labels = copy_labels(pass);
	pass->kept_samples = true;
	if (pass->member)
		gpu_join_choose(pass->merge->join, pass->member->job);
	return sample;
}

static bool has_taker(const struct pass *pass)
{
	return pass->link && pass->link->take;
}

// The sample in `taken` is still the source's.
static void add_whole(struct pass *pass, struct merge_taken taken, uint32_t event, const char *span)
{
	if (!selects_sample(pass, taken.sample.thread,
			    (struct variant){ span, taken.sample.labels }))
		return;
	taken.period = pass->from->events.items[taken.sample.event].period;
	taken.sample = copy_sample(pass, taken.sample, event);
	if (!taken.run) {
		taken.run = &taken.sample;
		taken.run_count = 1;
	}
	if (has_taker(pass))
		pass->link->take(pass->link->context, &taken);
	else
		add_sample(pass->merge, taken.sample);
}

static void hold(struct pass *pass, struct piece piece, uint32_t event, const char *span)
{
	struct merge *merge = pass->merge;
	struct profile_sample *sample = &piece.sample;
	if (!selects_sample(pass, sample->thread, (struct variant){ span, sample->labels, true }))
		return;
	if (piece.beyond) {
		sample->thread = copier_thread(&pass->copier, sample->thread);
		sample->labels = copy_labels(pass);
	} else {
		*sample = copy_sample(pass, *sample, event);
	}
	piece.host = selector_sample_label(merge->profile, sample->thread, sample->labels, "host",
					   pass->scratch);
	piece.tid = merge->profile->threads.items[sample->thread].tid;
	vec_push(&merge->pieces, piece);
}

static struct piece cut_piece(struct piece piece, int64_t start, int64_t end)
{
	piece.open |= end < wait_end(&piece.sample);
	piece.sample = wait_part(&piece.sample, start, end);
	return piece;
}

static void add_piece(struct pass *pass, struct piece piece, uint32_t event, const char *span)
{
	if (piece_is_whole(&piece) || has_taker(pass))
		add_whole(pass,
			  (struct merge_taken){ piece.sample, .is_wait = true,
						.goes_on = piece.began < piece.sample.time },
			  event, span);
	else
		hold(pass, piece, event, span);
}

// Whether the wait had outlasted one stretch by the time of its last.
static bool is_bystander(const struct gpu_member *member, const struct piece *piece, size_t parts)
{
	size_t turn = stretches_seek(&member->turns, piece->began + 1);
	size_t last = stretches_seek(&member->kept, piece->sample.time) + parts - 1;
	return parts && turn < member->turns.count &&
	       member->turns.items[turn].start < member->kept.items[last].start;
}

// Adds the parts of a piece that lie in the stretches of its job.
static void add_joined(struct pass *pass, struct piece piece, uint32_t event, const char *span)
{
	struct merge *merge = pass->merge;
	const stretch_list *kept = &pass->member->kept;
	int64_t start = piece.sample.time, end = wait_end(&piece.sample), reached = start;
	size_t parts = 0;
	int64_t length = stretches_cover(kept, start, end, &parts);
	if ((!length && piece_is_whole(&piece)) ||
	    !gpu_join_spend(merge->join, parts * (merge->view.drop_times ? 1 : PIECE_STEPS),
			    &(struct error){ 0 }))
		return;
	pass->bystander = is_bystander(pass->member, &piece, parts) ? "1" : NULL;
	if (length && merge->view.drop_times) {
		piece.sample = wait_part(&piece.sample, start, start + length);
		add_piece(pass, piece, event, span);
		return;
	}
	stretches_each(stretch, kept, start, end) {
		reached = MIN(stretch->end, end);
		add_piece(pass, cut_piece(piece, MAX(stretch->start, start), reached), event, span);
	}
	if (reached == end)
		return;
	// The rest still tells how long the wait lasted, and what ended it.
	piece = cut_piece(piece, reached, end);
	piece.beyond = true;
	piece.sample.stack = 0;
	hold(pass, piece, event, span);
}

static bool is_in_a_stretch(const struct pass *pass, int64_t time)
{
	const stretch_list *kept = &pass->member->kept;
	size_t at = stretches_seek(kept, time);
	return at < kept->count && kept->items[at].start <= time;
}

static void add_wait(struct pass *pass, const struct profile_sample *wait, uint32_t event)
{
	const struct view *view = &pass->merge->view;
	struct piece piece = piece_of(pass->from, wait);
	int64_t start = wait->time, end = wait_end(wait);
	if (piece_is_whole(&piece) && wait_length(wait) < view->min_wait)
		return;
	if (!view_cut(view, &start, &end)) {
		piece.beyond = true;
		piece.sample.stack = 0;
		if (view->until && wait->time >= view->until && piece.began < view->until &&
		    !has_taker(pass))
			hold(pass, piece, event, NULL);
		return;
	}
	do {
		struct profile_sample part = *wait;
		part.time = start;
		int64_t stop;
		const char *span = span_labels_find(&pass->spans, &part, &stop);
		stop = stop < end && pass->cuts++ < MAX_CUTS ? stop : end;
		(pass->member ? add_joined : add_piece)(pass, cut_piece(piece, start, stop), event,
							span);
		start = stop;
	} while (start < end);
}

static bool is_like(const struct profile_sample *a, const struct profile_sample *b)
{
	return a->thread == b->thread && a->labels == b->labels && a->event == b->event &&
	       (a->weight < 0) == (b->weight < 0);
}

// Where no span or join tells them apart, a run of like samples is judged once. Returns its last.
static struct profile_sample *take_run(struct pass *pass, struct profile_sample *first,
				       uint32_t event)
{
	const struct profile_sample *end = pass->from->samples.items + pass->from->samples.count;
	const struct view *view = &pass->merge->view;
	bool held = view_holds(view, first->time);
	struct profile_sample *next = first + 1;
	while (next < end && is_like(first, next) && view_holds(view, next->time) == held)
		next++;
	if (held)
		add_whole(pass, (struct merge_taken){ *first, first, (size_t)(next - first) },
			  event, NULL);
	return next - 1;
}

bool pass_add_samples(struct pass *pass, const uint32_t *events, struct error *err)
{
	struct merge *merge = pass->merge;
	bool summed = pass->link && pass->link->summed;
	uint32_t waits = summed ? WAIT_NO_EVENT : wait_timed_event(pass->from);
	uint32_t refused = waits == WAIT_NO_EVENT && view_asks_of_waits(&merge->asked)
				   ? wait_event(pass->from)
				   : WAIT_NO_EVENT;
	vec_each(sample, &pass->from->samples) {
		uint32_t event = events[sample->event];
		if (event == MERGE_DROPPED)
			continue;
		if (sample->event == refused)
			return error_set(err, EINVAL,
					 "the waits have been added up, and have no times or "
					 "lengths; only snapshots and recordings keep those");
		pass->bystander = NULL;
		if (merge->join && !(pass->member = gpu_join_member(merge->join, sample->thread)))
			continue;
		if (sample->event == waits)
			add_wait(pass, sample, event);
		else if (has_taker(pass) && !summed && !pass->spans.edges.count && !pass->member)
			sample = take_run(pass, sample, event);
		else if (view_holds(&merge->view, sample->time) &&
			 (!pass->member || is_in_a_stretch(pass, sample->time)))
			add_whole(pass, (struct merge_taken){ *sample }, event,
				  span_labels_find(&pass->spans, sample, &(int64_t){ 0 }));
	}
	if (pass->cuts > MAX_CUTS)
		profile_add_notice(merge->profile, "too many waits cross the edges of spans, so "
						   "some count in the span where they began");
	if (merge->pieces.count > PIECES_HELD + 2 * merge->pieces_left)
		merge_settle(merge, false);
	return !merge->join || gpu_join_spend(merge->join, 0, err);
}

static bool keeps(struct merge *merge, const struct piece *piece)
{
	if (piece->beyond || piece_whole_length(piece) < merge->view.min_wait)
		return false;
	if (!selector_mentions(merge->view.selector, late_keys))
		return true;
	enum selector_verdict verdict = selector_test_sample(merge->view.selector, merge->profile,
							     &piece->sample, merge->ignored);
	merge->too_costly |= verdict == SELECTOR_TOO_COSTLY;
	return verdict == SELECTOR_YES;
}

void merge_settle(struct merge *merge, bool all)
{
	pieces_join(merge->profile, &merge->pieces, merge->view.drop_times);
	merge->pieces_left = 0;
	vec_each(piece, &merge->pieces) {
		if (!all && !piece->ended) {
			merge->pieces.items[merge->pieces_left++] = *piece;
		} else if (keeps(merge, piece)) {
			struct profile_sample sample = piece->sample;
			if (!merge->view.drop_times)
				sample.labels = piece_labels(merge->profile, piece);
			add_sample(merge, sample);
		}
	}
	merge->pieces.count = merge->pieces_left;
}
