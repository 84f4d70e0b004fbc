// Puts together the waits that came in pieces, so that each piece knows its wait's length and
// waker.
#pragma once

#include "profile/waiting.h"

struct piece {
	struct profile_sample sample; // Without the labels that the fields below stand for.
	const char *host; // One of the profile's strings, so pointers compare; or NULL.
	int32_t tid;
	int64_t began, reached; // The wait lasted at least this long.
	bool open; // The wait goes on after this piece.
	bool ended; // Its last piece has been seen.
	bool beyond; // It is after the range, and kept only for what it tells of the others.
};

typedef VEC(struct piece) piece_list;

// What a sample says of its wait, as a piece whose ids are still those of `profile`.
struct piece piece_of(const struct profile *profile, const struct profile_sample *wait);

// Whether it is all of its wait.
bool piece_is_whole(const struct piece *piece);

// Of the wait, as far as it is known.
static inline int64_t piece_whole_length(const struct piece *piece)
{
	__int128_t length = (__int128_t)piece->reached - piece->began;
	return (int64_t)MIN(MAX(length, wait_length(&piece->sample)), INT64_MAX);
}

// Shares what the pieces of each wait know, and makes one of those that adjoin and are alike.
// With drop_times they need not adjoin.
void pieces_join(struct profile *profile, piece_list *pieces, bool drop_times);

// The sample's labels, with those that place it in its wait.
uint32_t piece_labels(struct profile *profile, const struct piece *piece);
