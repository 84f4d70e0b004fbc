// One version of one binary: its handle in the parser, its debug files, and its sampled addresses.
// symbols/modules.h keeps them, and decides which a mapping is of.
#pragma once

#include "symbols/debuginfod.h"
#include "symbols/finder.h"
#include "symbols/sites.h"

// So that a live fold keeps to its interval. Once a round has spent this long on one module, or on
// all, symbols alone name new addresses until the next round. After the last, nothing does.
#define MODULE_DWARF_TIME SECOND
#define MODULE_ALL_DWARF_TIME (2 * SECOND)
#define MODULE_NAMING_TIME MINUTE

// What all modules share.
struct workshop {
	struct parser *parser;
	struct finder finder;
	struct debuginfod *fetcher; // Or NULL.
	const char *symfs, *perf_cache; // Folders, or NULL.
	bool live, no_inline;
	uint32_t round; // Counts the recordings, from 1.
	int64_t spent; // In the parser, in this round.
	uint64_t set_aside, questions;
	struct binary_info opened; // The parser's latest word on a file, after an open or attach.
	struct parser_answer answer;
};

struct module {
	struct sites sites;
	int64_t used; // CLOCK_MONOTONIC
	uint32_t refs;

	// A module whose file.fd is -1 is closed for good, and learns no more names.
	struct located file, debug, alt;
	uint64_t lane;
	uint64_t handle; // 0 while the parser lacks it.
	struct build_id build_id;
	struct build_id awaited; // Of a file that debuginfod may yet bring.
	char *debug_link;
	VEC(struct binary_segment) segments;
	bool only_symbols; // It has no DWARF and is not Go, so time would give no better names.
	bool wants_debug; // It has no DWARF, and says where some might be.
	bool wants_alt; // Its own DWARF refers to a dwz file that has not been found.
	uint8_t faults; // After one the parser is not asked for DWARF, and after two for nothing.
	uint32_t checked_round, timed_round;
	int64_t spent; // In timed_round.

	// By the key of a process's root: a module with the debug file found there, or this one.
	struct map variants;
};

// A closed one, whose addresses stay offsets.
NEVER_NULL struct module *module_create(const char *path, const struct build_id *id);
void module_destroy(struct module *module, struct workshop *shop);

// Takes found->file.fd. NULL if it is no binary, or the parser is not there.
struct module *module_open(struct workshop *shop, const char *path, struct found *found);
void module_close(struct module *module, struct workshop *shop);

// Whether it is open and its file is as it was. One whose file has changed is closed. Unless the
// fold is live, the file is looked at once a round.
bool module_is_current(struct module *module, struct workshop *shop);

// Has the parser use a debug file or a dwz file, if it is the right one. Takes found->file.fd then.
bool module_attach(struct module *module, struct workshop *shop, enum binary_attachment what,
		   struct found *found);

// As binary_find_symbol().
uint64_t module_find_symbol(struct module *module, struct workshop *shop, const char *name);

// Makes the site of an offset in the file.
NEVER_NULL struct site *module_look_up(struct module *module, struct workshop *shop,
				       uint64_t offset, bool want_rule);
// Makes sites, with rules, for as many of the offsets as it readily can, in few calls of the
// parser.
void module_look_up_many(struct module *module, struct workshop *shop, const uint64_t *offsets,
			 size_t count);
