#include "tools/cli/report.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"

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
// samples.
void report_losses(const struct profile *profile)
{
	SCOPED(buf_deinit) struct buf line = { 0 };
	double samples = 0;
	vec_each(sample, &profile->samples)
		samples += (double)sample->count;
	vec_each(loss, &profile->losses) {
		const char *name = profile_text(profile, loss->name);
		if (text_starts_with(name, "lost_") || strcmp(name, "unanswered_nodes") == 0 ||
		    (double)loss->count * 20 >= samples)
			buf_printf(&line, ", %s %" PRIu64, name, loss->count);
	}
	if (profile->gaps.count)
		buf_printf(&line, ", gaps %zu", profile->gaps.count);
	if (line.size)
		log_warning("the profile of %.0f samples comes from data that is incomplete: %s",
			    samples, buf_text(&line) + 2);
}
