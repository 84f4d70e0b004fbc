// The dictionaries that queries have read, kept in memory and brought up to date as needed. Any
// thread may call these, and none waits for another's query.
#pragma once

#include "tools/collector/store/dictionary.h"
#include "tools/collector/store/engine.h"

struct library;

// Those that are not on loan are dropped when together they pass `memory`.
NEVER_NULL struct library *library_create(struct engine *engine, size_t memory);
void library_destroy(struct library *library); // Accepts NULL.
void library_drop_idle(struct library *library); // Those that no query has wanted for a while.

// All zeros is no loan.
struct loan {
	struct dictionary dictionary; // As it was when it was lent. It does not change.
	bool damaged; // Some of its rows could not be read, and are "none".
	size_t bytes;
	struct volume *volume;
};

// It has the numbers up to `highest`, unless they are lost: see loan_stack(). It fails only if the
// engine does, and must be returned either way.
bool library_borrow(struct library *library, int64_t dictionary, uint32_t highest,
		    struct loan *loan, struct error *err);
void loan_return(struct loan *loan);

// An id in the dictionary's code. It is 0 for the empty stack, and for one that is lost.
static inline uint32_t loan_stack(const struct loan *loan, uint64_t number)
{
	return number < loan->dictionary.stacks.count ? loan->dictionary.stacks.items[number] : 0;
}
