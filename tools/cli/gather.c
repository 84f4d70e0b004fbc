#include "tools/cli/gather.h"

#include <errno.h>

#include "base/log.h"
#include "base/units.h"
#include "profile/input.h"

// The time of one regular snapshot.
struct window {
	uint32_t host; // In `hosts`.
	int64_t start, end;
};

struct gather {
	struct merge *merge;
	bool filters;
	size_t added, repeats;
	struct profile *first; // Not yet merged, while there is no other.
	struct strtab ids, hosts;
	VEC(struct window) windows;
	VEC(struct profile *) copies; // They wait until all the windows are known.
	size_t copy_bytes;
};

struct gather *gather_create(const struct view *view, bool filters)
{
	struct gather *gather = mem_zeroed(1, sizeof(*gather));
	gather->merge = merge_create(view);
	gather->filters = filters;
	return gather;
}

void gather_destroy(struct gather *gather)
{
	if (!gather)
		return;
	merge_destroy(gather->merge);
	profile_destroy(gather->first);
	strtab_deinit(&gather->ids);
	strtab_deinit(&gather->hosts);
	vec_free(&gather->windows);
	vec_each(copy, &gather->copies)
		profile_destroy(*copy);
	vec_free(&gather->copies);
	free(gather);
}

static struct window window_of(struct gather *gather, const struct profile *profile)
{
	const char *host = profile_label_value(profile, profile->labels, "host");
	return (struct window){ strtab_add(&gather->hosts, host, host ? strlen(host) : 0),
				profile->start, profile->end };
}

static bool check_memory(const struct gather *gather, struct error *err)
{
	return merge_bytes(gather->merge) + gather->copy_bytes <= INPUT_MAX_MEMORY ||
	       error_set(err, EFBIG,
			 "the inputs together need more than the limit of %s of memory; narrow "
			 "them with --since, --until or --select",
			 units_size(INPUT_MAX_MEMORY).text);
}

// Takes the profile.
static bool merge_or_hold(struct gather *gather, struct profile *profile, struct error *err)
{
	if (profile->kind == PROFILE_COPY) {
		vec_push(&gather->copies, profile);
		gather->copy_bytes += profile_bytes(profile);
		return check_memory(gather, err);
	}
	if (profile->kind == PROFILE_REGULAR)
		vec_push(&gather->windows, window_of(gather, profile));
	bool ok = merge_add(gather->merge, profile, err) && check_memory(gather, err);
	profile_destroy(profile);
	return ok;
}

bool gather_add(struct gather *gather, struct profile *profile, struct error *err)
{
	if (strtab_add(&gather->ids, profile->id, sizeof(profile->id)) < gather->added) {
		gather->repeats++;
		profile_destroy(profile);
		return true;
	}
	if (!gather->added++ && !gather->filters) {
		gather->first = profile;
		return true;
	}
	struct profile *first = gather->first;
	gather->first = NULL;
	if (!first || merge_or_hold(gather, first, err))
		return merge_or_hold(gather, profile, err);
	profile_destroy(profile);
	return false;
}

static bool meets_a_window(struct gather *gather, const struct profile *copy)
{
	struct window own = window_of(gather, copy);
	vec_each(window, &gather->windows)
		if (window->host == own.host && window->start < own.end && own.start < window->end)
			return true;
	return false;
}

bool gather_finish(struct gather *gather, struct profile **result, struct error *err)
{
	size_t left_out = 0;
	*result = NULL;
	vec_each(copy, &gather->copies) {
		if (meets_a_window(gather, *copy))
			left_out++;
		else if (!merge_add(gather->merge, *copy, err))
			return false;
	}
	if (gather->repeats)
		log_info("note: snapshots that came twice were counted once: %zu", gather->repeats);
	if (left_out)
		log_info("note: copies that overlap regular snapshots were left out: %zu",
			 left_out);
	if (gather->first) {
		*result = gather->first;
		gather->first = NULL;
	} else if (gather->added) {
		*result = merge_conclude(gather->merge, err);
		gather->merge = NULL;
		return *result;
	}
	return true;
}
