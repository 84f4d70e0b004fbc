// What this host and these privileges allow. The agent and `perfsnap doctor` share these checks.
#pragma once

#include "base/error.h"

struct host_check {
	const char *name;
	const char *passed; // What holds when it passes.
	bool required; // Nothing can be recorded without it.
	// On failure *err says what is wrong, what that costs, and how to mend it.
	bool (*run)(struct error *err);
};

extern const struct host_check host_checks[]; // Ends with a NULL name.
