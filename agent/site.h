// What the agent needs of the machine before it starts: perf, permission, and its folders.
#pragma once

#include "agent/config.h"
#include "events/choice.h"

struct site {
	char *perf, *recording_dir, *debuginfod_cache;
	int state_dir; // Private, and locked against other agents.
	text_list notices; // What the host does not allow, for every snapshot. Each was logged.
	struct arena texts;
	struct event_choice events;
	bool wrong_usage; // Why site_init() failed.
};

// Start from all zeros and a state_dir of -1, and call site_deinit() even after a failure.
bool site_init(struct site *site, const struct config *config, struct error *err);
void site_deinit(struct site *site);
