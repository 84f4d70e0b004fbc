// One of the names that `--event` takes.
#pragma once

struct event_name {
	const char *name;
	const char *source; // "perf", or the model in libpfm4 that has it.
	const char *description; // May be "".
};

// The texts last only for the call.
typedef void event_visit(void *context, const struct event_name *event);
