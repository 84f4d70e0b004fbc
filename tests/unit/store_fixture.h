// What the tests of the conformance suite share. The store is ClickHouse if
// PERFSNAP_TEST_CLICKHOUSE holds a URL, with the cluster in PERFSNAP_TEST_CLUSTER if that is set;
// and otherwise SQLite.
#pragma once

#include "unit.h"

#include "made_fleet.h"
#include "tools/collector/store/engine.h"
#include "tools/collector/store/reading.h"

#define T0 MADE_T0

#define must(call)                                           \
	do {                                                 \
		if (!(call)) {                               \
			fail_msg("%s: %s", #call, err.text); \
			abort();                             \
		}                                            \
	} while (0)

extern struct store_config config;
extern struct store *store; // NULL until reopen().
extern made_fleet stored; // What it should hold.
extern struct error err;
extern int64_t now;

int set_up(void **state);
int tear_down(void **state);

void reopen(void);
bool try_put(const struct profile *snapshot, bool *added);
bool put(const struct profile *snapshot); // Whether it was new.
// Two hosts, from `first` on, at the given pace. The last one waits for all.
void fill(unsigned first, int64_t from, int64_t to, int64_t every);
void prune(void);

struct profile *get(const struct profile *snapshot); // NULL means that err is set.
bool holds(const struct profile *snapshot);
bool go_on(void *context, size_t bytes, struct error *failure); // A reading's check.
bool count_entry(void *context, const struct store_entry *entry,
		 struct error *failure); // Adds its samples to an int64_t.

struct question {
	int64_t since, until;
	const char *select;
	struct output_options options;
};

// That the store answers as a merge of `stored` does.
void check_merge(const struct question *question, bool summed);
void check_everything(void);
int64_t snapshots_needed(void); // By a query for everything.
