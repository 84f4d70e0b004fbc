// A typed growable array. All zeros is an empty one. Growing moves the items.
#pragma once

#include <string.h>

#include "base/mem.h"

// NOLINTBEGIN(bugprone-macro-parentheses): type names and declarators cannot be parenthesised.
#define VEC(type)                       \
	struct {                        \
		type *items;            \
		size_t count, capacity; \
	}

#define vec_each(item, v)                                                                        \
	for (__typeof__(*(v)->items) *item = (v)->items; item && item < (v)->items + (v)->count; \
	     item++)
// NOLINTEND(bugprone-macro-parentheses)

NEVER_NULL static inline void *vec_room(void *items, size_t *capacity, size_t wanted, size_t size)
{
	if (items && wanted <= *capacity)
		return items;
	*capacity = MAX(MAX(wanted, 4), *capacity * 2);
	return mem_resize(items, *capacity, size);
}

// Makes room for `more` items beyond the count.
#define vec_reserve(v, more) \
	((v)->items =        \
		 vec_room((v)->items, &(v)->capacity, (v)->count + (more), sizeof(*(v)->items)))

#define vec_push(v, ...)                                         \
	do {                                                     \
		__typeof__(*(v)->items) pushed_ = (__VA_ARGS__); \
		vec_reserve(v, 1);                               \
		(v)->items[(v)->count++] = pushed_;              \
	} while (0)

// Opens a hole of one item at `at`, for the caller to fill.
#define vec_open(v, at)                                                       \
	(vec_reserve(v, 1), memmove((v)->items + (at) + 1, (v)->items + (at), \
				    ((v)->count++ - (at)) * sizeof(*(v)->items)))

// Removes n items from `at` on, keeping the order.
#define vec_remove(v, at, n)                                                    \
	do {                                                                    \
		size_t at_ = (at), n_ = (n);                                    \
		if (n_)                                                         \
			memmove((v)->items + at_, (v)->items + at_ + n_,        \
				((v)->count - at_ - n_) * sizeof(*(v)->items)); \
		(v)->count -= n_;                                               \
	} while (0)

#define vec_sort(v, compare) \
	((v)->count > 1 ? qsort((v)->items, (v)->count, sizeof(*(v)->items), compare) : (void)0)

#define vec_bytes(v) ((v)->capacity * sizeof(*(v)->items))

#define vec_free(v) (free((v)->items), (v)->items = NULL, (v)->count = (v)->capacity = 0)
