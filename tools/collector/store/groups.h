// Numbers the kinds of sample that a merge hands on. They come in runs of one kind.
#pragma once

#include "profile/sample_key.h"

// All zeros is an empty one.
struct groups {
	VEC(struct sample_key) keys;
	VEC(int64_t) periods; // For each: the shortest that its event had, or 0.
	struct intern_index index;
	uint32_t last;
};

// `variety` sets apart samples that are otherwise alike, and is kept as the key's stack.
static inline uint32_t groups_find(struct groups *groups, const struct profile_sample *sample,
				   uint32_t variety, int64_t period)
{
	struct sample_key key = sample_key_of(sample);
	key.stack = variety;
	if (!groups->keys.count ||
	    memcmp(&groups->keys.items[groups->last], &key, sizeof(key)) != 0)
		groups->last = intern_item(&groups->index, &groups->keys, key);
	if (groups->last == groups->periods.count)
		vec_push(&groups->periods, 0);
	int64_t *shortest = &groups->periods.items[groups->last];
	if (period > 0 && (!*shortest || period < *shortest))
		*shortest = period;
	return groups->last;
}

// One of the group, with no time, stack or size.
static inline struct profile_sample groups_sample(const struct groups *groups, uint32_t group)
{
	const struct sample_key *key = &groups->keys.items[group];
	return (struct profile_sample){ .event = key->event,
					.thread = key->thread,
					.labels = key->labels };
}

static inline size_t groups_bytes(const struct groups *groups)
{
	return vec_bytes(&groups->keys) + vec_bytes(&groups->periods) +
	       intern_index_bytes(&groups->index);
}

static inline void groups_deinit(struct groups *groups)
{
	vec_free(&groups->keys);
	vec_free(&groups->periods);
	intern_index_deinit(&groups->index);
}
