// From the names that the user gave to the events on perf's command line. See docs/events.md.
#pragma once

#include "base/options.h"

#define EVENTS_MAX 8 // Beside the clock.
#define EVENT_NAME_BYTES 120

struct event_choice {
	VEC(char *) flags; // For perf, one for each event that can be sampled here.
	VEC(char *) notices; // One for each that cannot.
};

struct event_wishes {
	const text_list *names;
	const char *perf; // Its path. It may be run, to list events and to try them.
	int64_t frequency;
	bool user_only;
};

// False, with EINVAL, if a name is unknown or malformed. Call event_choice_deinit() either way.
bool event_choice_init(struct event_choice *choice, const struct event_wishes *wishes,
		       struct error *err);
void event_choice_deinit(struct event_choice *choice);
