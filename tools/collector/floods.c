#include "tools/collector/floods.h"

#include <errno.h>

#include "profile/waits.h"

#define ADVICE "leave out labels that differ for each request"

static bool is_of_one_wait(const char *key)
{
	return strcmp(key, WAIT_BEGAN) == 0 || strcmp(key, WAIT_WAKER_PID) == 0 ||
	       strcmp(key, WAIT_WAKER_TID) == 0;
}

// `values` has each key's count of them.
static bool count_label(const struct profile *profile, struct profile_label label,
			struct map *values, struct map *pairs, struct error *err)
{
	uint64_t pair = (uint64_t)label.key << 32 | label.value;
	if (map_get(pairs, pair))
		return true;
	map_put(pairs, pair, 1);
	uint64_t count = map_get(values, label.key) + 1;
	map_put(values, label.key, count);
	const char *key = profile_text(profile, label.key);
	if (strlen(key) > FLOOD_MAX_KEY_BYTES)
		return error_set(
			err, EFBIG,
			"the name of the label \"%.32s...\" is longer than the limit of %d bytes",
			key, FLOOD_MAX_KEY_BYTES);
	if (values->count > FLOOD_MAX_KEYS)
		return error_set(err, EFBIG, "it has more than the limit of %d names of labels",
				 FLOOD_MAX_KEYS);
	return count <= FLOOD_MAX_VALUES ||
	       error_set(err, EFBIG,
			 "the label \"%.64s\" has more than the limit of %d values; " ADVICE, key,
			 FLOOD_MAX_VALUES);
}

bool flood_check(const struct profile *profile, struct error *err)
{
	SCOPED(map_deinit) struct map values = { 0 }, pairs = { 0 };
	size_t sets = 0;
	for (uint32_t set = 1; set < profile->label_sets.entries.count; set++) {
		size_t count;
		const struct profile_label *labels = profile_labels(profile, set, &count);
		bool of_one_wait = false;
		for (size_t i = 0; i < count; i++) {
			if (is_of_one_wait(profile_text(profile, labels[i].key)))
				of_one_wait = true;
			else if (!count_label(profile, labels[i], &values, &pairs, err))
				return false;
		}
		if (!of_one_wait && ++sets > FLOOD_MAX_SETS)
			return error_set(err, EFBIG,
					 "it has more than the limit of %d sets of labels; " ADVICE,
					 FLOOD_MAX_SETS);
	}
	return true;
}
