#include "profile/readers.h"

#include <errno.h>

#include "base/units.h"
#include "profile/grouping.h"
#include "profile/tree.h"

uint32_t reader_stack(struct profile *profile, const uint32_t *frames, size_t count,
		      uint64_t samples)
{
	uint32_t stack = 0;
	size_t at = 0;
	if (count > PROFILE_MAX_DEPTH) {
		stack = profile_stack(profile, profile_stack(profile, 0, frames[0]),
				      profile_named_frame(profile, "[truncated]", FRAME_MARKER));
		at = count - (PROFILE_MAX_DEPTH - 2);
		profile_add_loss(profile, "truncated_stacks", samples);
	}
	for (; at < count; at++)
		stack = profile_stack(profile, stack, frames[at]);
	return stack;
}

uint32_t reader_named_frame(struct profile *profile, const char *name, size_t length)
{
	size_t suffix = strlen(TREE_KERNEL_SUFFIX);
	bool kernel =
		length > suffix && memcmp(name + length - suffix, TREE_KERNEL_SUFFIX, suffix) == 0;
	struct profile_function function = {
		.name = profile_string_sized(profile, name, kernel ? length - suffix : length)
	};
	return profile_frame(
		profile, (struct profile_frame){ .function = profile_function(profile, function),
						 .kind = kernel ? FRAME_KERNEL : FRAME_NATIVE });
}

uint32_t reader_process_name(const struct profile *profile, uint32_t name)
{
	return strcmp(profile_text(profile, name), UNKNOWN_NAME) == 0 ? 0 : name;
}

bool reader_check_memory(const struct profile *profile, size_t memory, struct error *err)
{
	return profile_bytes(profile) <= memory ||
	       error_set(err, EFBIG, "it needs more than the limit of %s of memory",
			 units_size((int64_t)memory).text);
}
