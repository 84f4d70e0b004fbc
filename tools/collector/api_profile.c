// The merged profile, in any output format.
#include <errno.h>

#include "profile/output_labels.h"
#include "tools/collector/api.h"
#include "tools/collector/query.h"

// Folded text spells out every stack, so it can be far larger than the profile behind it.
static size_t least_folded_bytes(const struct profile *profile)
{
	SCOPED(mem_release) size_t *lengths = mem_zeroed(profile->stacks.count, sizeof(*lengths));
	for (size_t i = 1; i < profile->stacks.count; i++) {
		const struct profile_stack *stack = &profile->stacks.items[i];
		uint32_t function = profile->frames.items[stack->frame].function;
		uint32_t name = profile->functions.items[function].name;
		lengths[i] = lengths[stack->parent] + profile->strings.entries.items[name].size + 1;
	}
	size_t total = 0;
	vec_each(sample, &profile->samples) {
		total += lengths[sample->stack];
		lengths[sample->stack] = 0;
	}
	return total;
}

static bool answer(struct query *query, struct server_reply *reply, struct error *err)
{
	const char *name = query_text(query, "format");
	const struct output_format *format = output_format_named(name ? name : "folded", err);
	if (!format)
		return false;
	struct output_options options = { .event = query_text(query, "event"),
					  .value = query_text(query, "value"),
					  .group_by = query_text(query, "group_by"),
					  .binary = query_text(query, "binary"),
					  .usual_event = view_usual_event(&query->view) };
	bool times = format->shows_times;
	if (!query_switch(query, "times", &times, err) ||
	    !query_switch(query, "no_inline", &options.no_inline, err))
		return false;
	query->view.drop_times = query->view.drop_series = !times;
	query->keep = query_text(query, "labels");
	if (query->keep && times)
		return error_set(err, EINVAL, "labels: it needs times=false");
	if (!query->keep && !times)
		query->keep = output_labels_needed(format, &options);

	SCOPED(profile_release) struct profile *profile = query_merge(query, err);
	if (!profile || (strcmp(format->name, "folded") == 0 &&
			 !query_check(query, least_folded_bytes(profile), err)))
		return false;
	if (!format->write(profile, &options, &reply->body, err))
		return false;
	// Some formats carry scripts, which must never run as this site.
	SCOPED(mem_release)
	char *disposition = mem_printf("attachment; filename=\"profile%s\"", format->extensions[0]);
	server_reply_header(reply, "Content-Disposition", disposition);
	server_reply_header(reply, "Content-Security-Policy", "sandbox");
	reply->content_type = format->content_type;
	return true;
}

void api_profile(void *context, const struct server_request *request, struct server_reply *reply)
{
	query_serve(context, request, reply,
		    (const char *[]){ "since", "until", "select", "name", "event", "value",
				      "group_by", "labels", "no_inline", "format", "binary",
				      "times", "min_wait", "while_waiting_in", QUERY_GPU_PARAMETERS,
				      NULL },
		    answer);
}
