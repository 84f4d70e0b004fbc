#include "profile/grouping.h"

#include <errno.h>

#include "base/text.h"
#include "profile/selector.h"

bool grouping_init(struct grouping *grouping, const char *list, bool with_process,
		   struct error *err)
{
	*grouping = (struct grouping){ .text = mem_string(list ? list : "") };
	if (!text_is_clean(grouping->text, strlen(grouping->text)))
		return error_set(err, EINVAL, "the labels to group by are not plain text");
	for (char *rest = grouping->text, *key; (key = strsep(&rest, ","));) {
		key = text_trim(key);
		if (!*key)
			continue;
		if (grouping->count == GROUPING_MAX_KEYS)
			return error_set(err, EINVAL, "cannot group by more than %d labels",
					 GROUPING_MAX_KEYS);
		with_process &= strcmp(key, "process") != 0;
		grouping->keys[grouping->count++] = key;
	}
	if (with_process)
		grouping->keys[grouping->count++] = "process";
	return true;
}

void grouping_deinit(struct grouping *grouping)
{
	free(grouping->text);
}

void grouping_append_name(const struct profile *profile, const struct profile_sample *sample,
			  const char *key, struct buf *out)
{
	char scratch[16];
	const char *value =
		selector_sample_label(profile, sample->thread, sample->labels, key, scratch);
	if (!value && strcmp(key, "event") == 0)
		value = profile_text(profile, profile->events.items[sample->event].name);
	if (strcmp(key, "process") == 0)
		buf_puts(out, value ? value : UNKNOWN_NAME);
	else
		buf_printf(out, "%s=%s", key, value ? value : "[none]");
}

bool grouping_repeats_process(const struct profile *profile, uint32_t thread, uint32_t stack)
{
	const struct profile_stack *row = &profile->stacks.items[stack];
	const struct profile_frame *frame = &profile->frames.items[row->frame];
	uint32_t process = profile->threads.items[thread].process;
	return !row->parent && frame->kind == FRAME_MARKER &&
	       profile->functions.items[frame->function].name ==
		       profile->processes.items[process].name;
}
