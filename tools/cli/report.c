#include "tools/cli/report.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "profile/recount.h"

#define MAX_NOTICES 3

void report_notices(const struct profile *profile, bool all)
{
	if (all) {
		vec_each(notice, &profile->notices)
			log_info("note: %s", profile_text(profile, *notice));
		return;
	}
	SCOPED(buf_deinit) struct buf line = { 0 };
	size_t count = profile->notices.count;
	for (size_t i = 0; i < MIN(count, MAX_NOTICES); i++)
		buf_printf(&line, "%s%s", i ? "; " : "",
			   profile_text(profile, profile->notices.items[i]));
	if (count > MAX_NOTICES)
		buf_printf(&line, "; and %zu more", count - MAX_NOTICES);
	if (count)
		log_info("note: %s", buf_text(&line));
}

// Lost samples, nodes and gaps always count. Blemishes, such as cut stacks, count from 1 in 20
// samples or frames. Those of stacks are counted anew, since a view leaves the losses of all that
// it was cut from.
void report_losses(const struct profile *profile)
{
	SCOPED(buf_deinit) struct buf line = { 0 };
	struct stack_flaws own = recount_stack_flaws(profile);
	vec_each(loss, &profile->losses) {
		const char *name = profile_text(profile, loss->name);
		uint64_t count = loss->count, among = own.samples;
		if (strcmp(name, "truncated_stacks") == 0) {
			count = MIN(count, own.truncated_stacks);
		} else if (strcmp(name, "unnamed_frames") == 0) {
			count = MIN(count, own.unnamed_frames);
			among = own.frames;
		}
		if (text_starts_with(name, "lost_") || strcmp(name, "unanswered_nodes") == 0 ||
		    (count && (double)count * 20 >= (double)among))
			buf_printf(&line, ", %s %" PRIu64, name, count);
	}
	if (profile->gaps.count)
		buf_printf(&line, ", gaps %zu", profile->gaps.count);
	if (line.size)
		log_warning("the profile of %" PRIu64
			    " samples comes from data that is incomplete: %s",
			    own.samples, buf_text(&line) + 2);
}
