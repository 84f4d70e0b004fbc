#include "agent/trigger/extract.h"

#include "agent/trigger/coarsen.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "profile/recount.h"
#include "profile/snapshot.h"
#include "profile/view.h"
#include "profile/waiting.h"

#define LEAST_HOLE (2 * MILLISECOND) // A smaller one comes from rounding.
#define PIECE_MEMORY (512 * MIB) // To decode one. Folding has bounded it already.

// What is given up, in this order, while the result is too large.
static const struct detail {
	int64_t steps; // Of time in the window; 0 for every millisecond.
	bool functions_only;
} details[] = { { 0 }, { 4096 }, { 512 }, { 512, true }, { 64, true }, { 1, true } };

struct stretch {
	int64_t start, end;
};

struct extraction {
	struct view view;
	size_t memory;
	struct merge *merge;
	const struct detail *detail;
	bool full;
	uint64_t dropped;

	int64_t first, reached, covered; // Of the pieces so far.
	VEC(struct stretch) holes;
	struct profile *last; // For its description of the host.
};

static void extraction_deinit(struct extraction *x)
{
	merge_destroy(x->merge);
	profile_destroy(x->last);
	vec_free(&x->holes);
}

static void shift_spans(profile_span_list *spans, int64_t shift)
{
	vec_each(span, spans) {
		span->start += shift;
		span->end += shift;
	}
}

static void shift_times(struct profile *profile, int64_t shift)
{
	profile->start += shift;
	profile->end += shift;
	vec_each(sample, &profile->samples) {
		int64_t began = wait_label_time(profile, sample->labels, WAIT_BEGAN, 0);
		sample->time += shift;
		if (began)
			sample->labels = wait_label_with_time(profile, sample->labels, WAIT_BEGAN,
							      began + shift);
	}
	vec_each(series, &profile->series)
		vec_each(point, &series->points)
			point->time += shift;
	shift_spans(&profile->spans, shift);
	shift_spans(&profile->gaps, shift);
}

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct profile_span *)a)->start,
		       ((const struct profile_span *)b)->start);
}

// Each piece has its own part of a span or gap that crosses its edges.
static void join_parts(profile_span_list *spans)
{
	vec_sort(spans, compare_starts);
	// Several of one name may end at an edge, so each place leads on to the next that does.
	SCOPED(map_deinit) struct map by_end = { 0 };
	SCOPED(mem_release) size_t *next = mem_zeroed(spans->count + 1, sizeof(*next));
	size_t kept = 0;
	vec_each(part, spans) {
		struct profile_span span = *part;
		uint64_t kind = hash_u64((uint64_t)span.name << 32 | span.labels);
		size_t place = map_get(&by_end, kind ^ (uint64_t)span.start);
		if (next[place])
			map_put(&by_end, kind ^ (uint64_t)span.start, next[place]);
		else if (place)
			map_remove(&by_end, kind ^ (uint64_t)span.start);
		if (place)
			span.start = spans->items[place - 1].start;
		else
			place = ++kept;
		spans->items[place - 1] = span;
		next[place] = map_get(&by_end, kind ^ (uint64_t)span.end);
		map_put(&by_end, kind ^ (uint64_t)span.end, place);
	}
	spans->count = kept;
}

// Room that was never written is not resident.
static size_t used_bytes(const struct profile *profile)
{
	return profile_bytes(profile) -
	       (profile->samples.capacity - profile->samples.count) * sizeof(struct profile_sample);
}

static int64_t time_step(const struct extraction *x)
{
	int64_t length = x->view.until - x->first;
	return (length / x->detail->steps / MILLISECOND + 1) * MILLISECOND;
}

static void coarsen(struct extraction *x)
{
	struct profile *before = merge_finish(x->merge);
	coarsen_times(before, x->first, time_step(x));
	join_parts(&before->spans);
	if (x->detail->functions_only)
		coarsen_frames(before);
	x->merge = merge_create(&x->view);
	merge_add(x->merge, before, &(struct error){ 0 }); // It has passed this view once.
	profile_destroy(before);
}

// Halving it keeps the number of passes small.
static void make_room(struct extraction *x)
{
	if (used_bytes(merge_peek(x->merge)) <= x->memory)
		return;
	for (x->detail += !x->detail->steps;; x->detail++) {
		coarsen(x);
		if (x->detail->functions_only)
			coarsen(x); // The frames that became one leave samples that can.
		size_t used = used_bytes(merge_peek(x->merge));
		if (used <= x->memory / 2)
			return;
		if (x->detail == &details[ARRAY_SIZE(details) - 1]) {
			x->full = used > x->memory / 4 * 3;
			return;
		}
	}
}

static void note_coverage(struct extraction *x, int64_t start, int64_t end)
{
	start = MAX(start, x->view.since);
	end = MIN(end, x->view.until);
	if (!x->first)
		x->first = x->reached = start;
	if (start - x->reached >= LEAST_HOLE)
		vec_push(&x->holes, (struct stretch){ x->reached, start });
	else
		start = x->reached;
	x->covered += MAX(end - start, 0);
	x->reached = MAX(x->reached, end);
}

static bool count_dropped(struct extraction *x, const struct profile *piece, struct error *err)
{
	struct merge *merge = merge_create(&x->view);
	bool ok = merge_add(merge, piece, err);
	SCOPED(profile_release) struct profile *part = merge_finish(merge);
	vec_each(sample, &part->samples)
		x->dropped += sample->count;
	return ok;
}

// Takes the piece.
static bool add_piece(struct extraction *x, struct profile *piece, struct error *err)
{
	profile_destroy(x->last);
	x->last = piece;
	note_coverage(x, piece->start, piece->end);
	if (x->full)
		return count_dropped(x, piece, err);
	if (x->detail->functions_only)
		coarsen_frames(piece);
	if (!merge_add(x->merge, piece, err))
		return false;
	make_room(x);
	return true;
}

static uint32_t copy_labels(struct profile *to, const struct profile *from, uint32_t set)
{
	size_t count;
	const struct profile_label *labels = profile_labels(from, set, &count);
	uint32_t copy = 0;
	for (size_t i = 0; i < count; i++)
		copy = profile_label_with(to, copy, profile_text(from, labels[i].key),
					  profile_text(from, labels[i].value));
	return copy;
}

static void explain_detail(const struct extraction *x, struct profile *profile)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	buf_printf(&text, "to fit --snapshot-memory (%s), times are only as fine as %s",
		   units_size((int64_t)x->memory).text, units_duration(time_step(x)).text);
	if (x->detail->functions_only)
		buf_puts(&text, ", frames have no addresses or lines");
	if (x->dropped)
		buf_puts(&text, ", and the last samples are left out");
	profile_add_notice(profile, buf_text(&text));
	profile_add_loss(profile, "dropped_samples", x->dropped);
}

static void explain_coverage(struct extraction *x, struct profile *profile)
{
	int64_t asked = x->view.until - x->view.since;
	if (!x->first || x->first - x->view.since < LEAST_HOLE)
		x->first = x->view.since;
	x->reached = MAX(x->reached, x->first);
	if (x->view.until - x->reached >= LEAST_HOLE)
		vec_push(&x->holes, (struct stretch){ x->reached, x->view.until });
	vec_each(hole, &x->holes)
		vec_push(&profile->gaps,
			 (struct profile_span){ profile_string(profile, EXTRACT_HOLE), 0,
						hole->start, hole->end });
	if (!x->holes.count && x->first == x->view.since)
		return;
	SCOPED(mem_release)
	char *text =
		x->covered ? mem_printf("only %s of history is there, of the %s asked for",
					units_duration(x->covered).text, units_duration(asked).text)
			   : mem_printf("no history is there for the %s asked for",
					units_duration(asked).text);
	profile_add_notice(profile, text);
}

static struct profile *finish(struct extraction *x)
{
	struct profile *profile = merge_finish(x->merge);
	x->merge = NULL;
	if (x->detail->steps) {
		coarsen_times(profile, x->first, time_step(x));
		explain_detail(x, profile);
	}
	explain_coverage(x, profile);
	profile->kind = PROFILE_COPY;
	profile->start = x->first;
	profile->end = x->view.until;
	if (x->last) {
		profile->labels = copy_labels(profile, x->last, x->last->labels);
		profile->attributes = copy_labels(profile, x->last, x->last->attributes);
	}
	if (x->detail->steps) {
		SCOPED(mem_release)
		char *step = mem_printf("%lldms", (long long)(time_step(x) / MILLISECOND));
		profile->attributes =
			profile_label_with(profile, profile->attributes, PROFILE_TIME_STEP, step);
	}
	join_parts(&profile->spans);
	join_parts(&profile->gaps);
	recount_stack_losses(profile);
	return profile;
}

// NULL means that there is no more.
static struct profile *read_piece(struct history *history, struct history_cursor *cursor)
{
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	for (int64_t shift; history_read(history, cursor, &bytes, &shift);) {
		struct error flaw;
		struct profile *piece =
			snapshot_decode(bytes.data, bytes.size, PIECE_MEMORY, &flaw);
		if (piece && shift)
			shift_times(piece, shift);
		if (piece)
			return piece;
		log_every(MINUTE, LOG_LEVEL_WARNING, "a file of the history is passed over: %s",
			  bytes.size ? flaw.text : "it is gone");
	}
	return NULL;
}

static bool leaves_waits_open(const struct profile *piece, int64_t until)
{
	vec_each(sample, &piece->samples)
		if (profile_label_value(piece, sample->labels, WAIT_OPEN) &&
		    wait_label_time(piece, sample->labels, WAIT_BEGAN, sample->time) < until)
			return true;
	return false;
}

// Later pieces say how long the window's last waits lasted, and what ended them.
static bool look_ahead(struct extraction *x, struct history *history, struct history_cursor cursor,
		       struct error *err)
{
	cursor.until += WAIT_LOOK_AHEAD;
	for (bool open = x->last && !x->full && leaves_waits_open(x->last, x->view.until); open;) {
		SCOPED(profile_release) struct profile *piece = read_piece(history, &cursor);
		if (piece && piece->start >= x->view.until && !merge_add(x->merge, piece, err))
			return false;
		open = piece && leaves_waits_open(piece, x->view.until);
	}
	return true;
}

struct profile *extract_window(struct history *history, struct history_cursor window,
			       const struct selector *selector, size_t memory, struct error *err)
{
	SCOPED(extraction_deinit)
	struct extraction x = { { window.since, window.until, selector },
				memory,
				.detail = details };
	x.merge = merge_create(&x.view);
	for (struct profile *piece; (piece = read_piece(history, &window));)
		if (!add_piece(&x, piece, err))
			return NULL;
	return look_ahead(&x, history, window, err) ? finish(&x) : NULL;
}
