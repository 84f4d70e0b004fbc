#include "profile/waiting.h"

#include <inttypes.h>
#include <stdio.h>

#define LATEST_TIME (INT64_C(1) << 62) // As in a snapshot.

uint32_t wait_event(const struct profile *profile)
{
	vec_each(event, &profile->events)
		if (strcmp(profile_text(profile, event->name), WAIT_EVENT) == 0 &&
		    strcmp(profile_text(profile, event->unit), "nanoseconds") == 0)
			return (uint32_t)(event - profile->events.items);
	return WAIT_NO_EVENT;
}

uint32_t wait_timed_event(const struct profile *profile)
{
	uint32_t event = wait_event(profile);
	if (event == WAIT_NO_EVENT || profile->kind != PROFILE_MERGED)
		return event;
	vec_each(sample, &profile->samples)
		if (sample->time != profile->start ||
		    profile_label_value(profile, sample->labels, WAIT_BEGAN))
			return event;
	return WAIT_NO_EVENT;
}

struct profile_sample wait_part(const struct profile_sample *wait, int64_t start, int64_t end)
{
	struct profile_sample part = *wait;
	__int128_t length = (__int128_t)wait_end(wait) - wait->time;
	part.time = start;
	if (length)
		part.weight = (int64_t)(wait->weight * ((__int128_t)end - wait->time) / length -
					wait->weight * ((__int128_t)start - wait->time) / length);
	return part;
}

bool wait_label_is_of_piece(const char *key)
{
	return strcmp(key, WAIT_BEGAN) == 0 || strcmp(key, WAIT_OPEN) == 0 ||
	       strcmp(key, WAIT_REACHED) == 0;
}

int64_t wait_label_time(const struct profile *profile, uint32_t labels, const char *key,
			int64_t usual)
{
	const char *text = profile_label_value(profile, labels, key);
	char *end = NULL;
	long long time = text ? strtoll(text, &end, 10) : 0;
	return time > 0 && time < LATEST_TIME && !*end ? time : usual;
}

uint32_t wait_lasting_labels(struct profile *profile, uint32_t labels)
{
	struct profile_label kept[PROFILE_MAX_LABELS];
	size_t count, used = 0;
	const struct profile_label *all = profile_labels(profile, labels, &count);
	for (size_t i = 0; i < count; i++)
		if (!wait_label_is_of_piece(profile_text(profile, all[i].key)))
			kept[used++] = all[i];
	return used == count ? labels : profile_label_set(profile, kept, used);
}

uint32_t wait_label_with_time(struct profile *profile, uint32_t labels, const char *key,
			      int64_t time)
{
	char text[24];
	snprintf(text, sizeof(text), "%" PRId64, time);
	return profile_label_with(profile, labels, key, text);
}
