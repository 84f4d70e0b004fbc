#include "profile/pieces.h"

// Two snapshots may round one instant differently, and differ a little in their clocks' offsets.
#define SLACK (2 * WAIT_ROUNDING)

static bool is_near(int64_t a, int64_t b)
{
	__int128_t distance = (__int128_t)a - b;
	return distance > -SLACK && distance < SLACK;
}

struct piece piece_of(const struct profile *profile, const struct profile_sample *wait)
{
	struct piece piece = { *wait, .began = wait->time, .reached = wait_end(wait) };
	piece.open = profile_label_value(profile, wait->labels, WAIT_OPEN);
	piece.ended = !piece.open;
	piece.began = wait_label_time(profile, wait->labels, WAIT_BEGAN, piece.began);
	piece.reached = MAX(piece.reached,
			    wait_label_time(profile, wait->labels, WAIT_REACHED, piece.reached));
	return piece;
}

bool piece_is_whole(const struct piece *piece)
{
	return !piece->open && piece->began == piece->sample.time;
}

static int compare_pieces(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;
	if (a->host != b->host)
		return a->host && b->host ? strcmp(a->host, b->host) : a->host ? 1 : -1;
	if (a->tid != b->tid)
		return COMPARE(a->tid, b->tid);
	return a->sample.time != b->sample.time ? COMPARE(a->sample.time, b->sample.time)
						: COMPARE(a->began, b->began);
}

static bool goes_on_in(const struct piece *piece, const struct piece *next)
{
	return piece->open && piece->host == next->host && piece->tid == next->tid &&
	       is_near(piece->began, next->began);
}

// Only the last piece was there when the wait ended.
static uint32_t with_waker_of(struct profile *profile, uint32_t labels, uint32_t last)
{
	static const char *const keys[] = { WAIT_WAKER, WAIT_WAKER_PID, WAIT_WAKER_TID };
	for (size_t i = 0; labels != last && i < ARRAY_SIZE(keys); i++) {
		const char *value = profile_label_value(profile, last, keys[i]);
		if (value)
			labels = profile_label_with(profile, labels, keys[i], value);
	}
	return labels;
}

static void share(struct profile *profile, struct piece *first, const struct piece *last)
{
	int64_t reached = first->reached;
	for (const struct piece *piece = first; piece <= last; piece++)
		reached = MAX(reached, piece->reached);
	for (struct piece *piece = first; piece <= last; piece++) {
		piece->began = first->began;
		piece->reached = reached;
		piece->ended = last->ended;
		piece->sample.labels =
			with_waker_of(profile, piece->sample.labels, last->sample.labels);
	}
}

static bool absorb(struct piece *piece, const struct piece *next, bool drop_times)
{
	struct profile_sample *a = &piece->sample;
	const struct profile_sample *b = &next->sample;
	int64_t weight;
	if (a->thread != b->thread || a->stack != b->stack || a->labels != b->labels ||
	    a->count != b->count || piece->beyond != next->beyond ||
	    (!drop_times && !is_near(wait_end(a), b->time)) ||
	    __builtin_add_overflow(a->weight, b->weight, &weight))
		return false;
	a->weight = weight;
	piece->open = next->open;
	return true;
}

void pieces_join(struct profile *profile, piece_list *pieces, bool drop_times)
{
	vec_sort(pieces, compare_pieces);
	struct piece *items = pieces->items;
	size_t kept = 0;
	for (size_t first = 0, end; first < pieces->count; first = end) {
		for (end = first + 1;
		     end < pieces->count && goes_on_in(&items[end - 1], &items[end]);)
			end++;
		share(profile, &items[first], &items[end - 1]);
		for (size_t i = first; i < end; i++)
			if (i == first || !absorb(&items[kept - 1], &items[i], drop_times))
				items[kept++] = items[i];
	}
	pieces->count = kept;
}

uint32_t piece_labels(struct profile *profile, const struct piece *piece)
{
	const struct profile_sample *sample = &piece->sample;
	uint32_t labels = sample->labels;
	bool first = piece->began >= sample->time && is_near(piece->began, sample->time);
	if (first && !piece->open)
		return labels;
	labels = wait_label_with_time(profile, labels, WAIT_BEGAN, piece->began);
	if (piece->open)
		labels = profile_label_with(profile, labels, WAIT_OPEN, "1");
	if (piece->open && piece->reached > wait_end(sample))
		labels = wait_label_with_time(profile, labels, WAIT_REACHED, piece->reached);
	return labels;
}
