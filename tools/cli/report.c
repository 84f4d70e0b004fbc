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

static bool is_notable(uint64_t count, uint64_t among)
{
	return count && (double)count * 20 >= (double)among;
}

// Lost samples, nodes and gaps always count. Blemishes, such as cut stacks, count from 1 in 20
// samples or frames. Those of stacks are counted anew, since a view leaves the losses of all that
// it was cut from.
void report_losses(const struct profile *profile)
{
	SCOPED(buf_deinit) struct buf line = { 0 };
	struct stack_flaws own = recount_stack_flaws(profile);
	uint64_t cut = 0, unnamed = 0;
	vec_each(loss, &profile->losses) {
		const char *name = profile_text(profile, loss->name);
		if (strcmp(name, "truncated_stacks") == 0)
			cut = MIN(loss->count, own.truncated_stacks);
		else if (strcmp(name, "unnamed_frames") == 0)
			unnamed = MIN(loss->count, own.unnamed_frames);
		else if (text_starts_with(name, "lost_") || strcmp(name, "unanswered_nodes") == 0 ||
			 is_notable(loss->count, own.samples))
			buf_printf(&line, ", %s %" PRIu64, name, loss->count);
	}
	if (profile->gaps.count)
		buf_printf(&line, ", gaps %zu", profile->gaps.count);
	if (line.size)
		log_warning("the profile comes from data that is incomplete: %s",
			    buf_text(&line) + 2);
	if (is_notable(cut, own.samples))
		log_warning("%.0f%% of stacks do not reach their root, and begin with [truncated]",
			    100.0 * (double)cut / (double)own.samples);
	if (is_notable(unnamed, own.frames))
		log_info("note: %.0f%% of frames have no name; a stripped binary needs its debug "
			 "symbols installed",
			 100.0 * (double)unnamed / (double)own.frames);
}
