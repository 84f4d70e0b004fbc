// Stretches of time, and the ones that a series' readings stand for.
#pragma once

#include "profile/profile.h"

struct stretch {
	int64_t start, end; // Half open.
	double value; // Of the reading, if it is of one.
};

// In order and apart, unless a function says otherwise.
typedef VEC(struct stretch) stretch_list;

// Puts any stretches in order, and makes one of those that touch.
void stretches_unite(stretch_list *list);

// The position of the first that ends after `time`.
size_t stretches_seek(const stretch_list *list, int64_t time);

// Visits those that meet [from, to).
// NOLINTBEGIN(bugprone-macro-parentheses): a declarator cannot be parenthesised.
#define stretches_each(at, list, from, to)                                                         \
	for (const struct stretch *at = (list)->count ? (list)->items + stretches_seek(list, from) \
						      : NULL;                                      \
	     at && at < (list)->items + (list)->count && at->start < (to); at++)
// NOLINTEND(bugprone-macro-parentheses)

static inline struct stretch stretch_within(const struct stretch *stretch, int64_t from, int64_t to)
{
	return (struct stretch){ MAX(stretch->start, from), MIN(stretch->end, to), stretch->value };
}

// How much of [from, to) they cover. Adds how many of them meet it to *met.
int64_t stretches_cover(const stretch_list *list, int64_t from, int64_t to, size_t *met);

// The usual time between the points, which are in order; or `usual` if they do not tell.
int64_t readings_period(const struct profile_point *points, size_t count, int64_t usual);

// Replaces `out` by what each point stands for within the window: the time that is nearest to it.
// A hole in the readings is left out.
void readings_spread(const struct profile_point *points, size_t count, int64_t period,
		     struct stretch window, stretch_list *out);
