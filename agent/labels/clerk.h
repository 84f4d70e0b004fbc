// The thread that reads, each second, what labels need from files: new processes, the links to
// logs, the engines' files and the counters of throttling. Any thread may call on it.
#pragma once

#include "agent/labels/catalog.h"
#include "agent/labels/census.h"
#include "agent/labels/throttles.h"

#define CLERK_MAX_QUESTIONS 4096

// All borrowed.
struct clerk_books {
	const char *host_root;
	struct catalog *catalog;
	struct census *census;
	struct throttles *throttles;
};

struct clerk;

struct clerk *clerk_create(struct clerk_books books, struct error *err);
// Accepts NULL. False if it is blocked in a file, so that its books must not be freed.
bool clerk_destroy(struct clerk *clerk);

// Has it look for the names of any container of the place that lacks one, and never blocks. Returns
// whether that is the first time for it.
bool clerk_ask(struct clerk *clerk, const struct place *place);
// Has it look now, and waits for that.
void clerk_hurry(struct clerk *clerk, int64_t deadline);
