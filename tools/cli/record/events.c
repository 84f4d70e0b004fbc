#include "tools/cli/record/events.h"

#include "profile/waits.h"

static bool has(const text_list *names, const char *event)
{
	size_t length = strlen(event);
	vec_each(name, names)
		if (strncmp(*name, event, length) == 0 && strchr(":", (*name)[length]))
			return true;
	return false;
}

// As events/choice.h names it.
static char *name_in_profile(const char *name)
{
	char *shown = mem_string(name);
	for (char *slash; (slash = strchr(shown, '/'));)
		*slash = slash[1] ? '.' : 0;
	return shown;
}

bool record_events_init(struct record_events *events, struct event_wishes wishes,
			struct output_options *output, struct error *err)
{
	text_list sampled = { 0 };
	vec_each(name, wishes.names) {
		if (strcmp(*name, "all") != 0 && strcmp(*name, WAIT_EVENT) != 0)
			vec_push(&sampled, *name);
		else if (!output->event)
			output->event = *name;
	}
	// With those two, the clock's table has a column for their ratio.
	if (sampled.count && !output->usual_event &&
	    !(has(&sampled, "cycles") && has(&sampled, "instructions")))
		output->usual_event = events->shown = name_in_profile(sampled.items[0]);
	wishes.names = &sampled;
	bool ok = event_choice_init(&events->choice, &wishes, err);
	vec_free(&sampled);
	vec_each(notice, &events->choice.notices)
		log_warning("%s", *notice);
	return ok;
}

void record_events_deinit(struct record_events *events)
{
	event_choice_deinit(&events->choice);
	free(events->shown);
}
