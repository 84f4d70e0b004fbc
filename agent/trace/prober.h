// A thread that finds the vendors' libraries, and keeps the probes in them.
#pragma once

#include "agent/trace/choice.h"
#include "bpf/calls.h"
#include "symbols/pins.h"

// What is to be traced.
struct trace_scope {
	struct choice choice;
	text_list libraries; // Globs for paths; none for all.
	int64_t pid; // 0 for all.
};

struct prober_stats {
	uint64_t libraries, functions, probes; // Now.
	uint64_t failures;
};

struct prober; // Any thread may use it.

// Borrows all that it is given. NULL means *err is set.
struct prober *prober_create(const struct trace_scope *scope, struct calls_program *program,
			     struct pins *pins, struct error *err);
// Accepts NULL. False if its thread is stuck, and so still has what it borrowed.
bool prober_destroy(struct prober *prober);

// These never block.
void prober_mapped(struct prober *prober, const struct file_claim *claim,
		   const struct witness *witness);
void prober_rescan(struct prober *prober);
// Has every probe removed. After false, they come back with the next scan.
void prober_set_paused(struct prober *prober, bool paused);
struct prober_stats prober_stats(struct prober *prober);
