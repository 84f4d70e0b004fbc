// `perfsnap record --event`, which both samples an event and chooses what is shown.
#pragma once

#include "events/choice.h"
#include "profile/output.h"

struct record_events {
	struct event_choice choice;
	char *shown;
};

// `output` then borrows from *events. False is a usage error. Call record_events_deinit() either
// way.
bool record_events_init(struct record_events *events, struct event_wishes wishes,
			struct output_options *output, struct error *err);
void record_events_deinit(struct record_events *events);
