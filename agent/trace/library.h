// One file of a vendor's library, and the probes in it. All of this may block.
#pragma once

#include "agent/trace/choice.h"
#include "base/map.h"
#include "bpf/calls.h"
#include "symbols/finder.h"

#define LIBRARY_MAX_PROBES 16384

// What libraries share.
struct library_tools {
	const struct choice *choice;
	struct calls_program *program;
	struct finder finder;
	VEC(struct calls_function) functions; // Each one's id is one more than its position.
	// A parser only ever sees one file, so that no other can choose where that is probed.
	struct parser *parser; // Or NULL.
	uint64_t parsed, handle; // The serial number of that file's library.
};

struct library {
	uint64_t serial;
	uint32_t slot;
	char *path;
	struct located file;
	struct binary_info info;
	size_t functions, untimed; // That are counted; and of those, that have no known exit.

	struct map probed, entries, searched; // Sets of addresses.
	struct uprobe_links links, later_links;
	VEC(struct uprobe) later; // The exits of what tail calls have led to.
	size_t later_attached;
};

// Probes the chosen functions. After a failure some may be probed nonetheless.
bool library_attach(struct library *library, struct library_tools *tools, struct error *err);
// Finds the exits of what a tail call has led to. library_attach_later() probes all those.
void library_follow(struct library *library, struct library_tools *tools, uint64_t address);
bool library_attach_later(struct library *library, struct library_tools *tools, struct error *err);
void library_destroy(struct library *library, struct library_tools *tools); // Accepts NULL.

void library_tools_rest(struct library_tools *tools); // Ends the parser.
void library_tools_deinit(struct library_tools *tools); // The program stays its owner's.
