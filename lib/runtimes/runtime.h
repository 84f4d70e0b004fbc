// What a language runtime's support implements, and what it is given.
//
// It has up to two halves. The folding half steps through and names the runtime's frames, in the
// folder's thread. The scout is for what cannot wait for perf's file: it hears of mappings as they
// are made. All that either reads from a process is hostile.
#pragma once

#include "perfdata/record.h"
#include "process/table.h"
#include "profile/profile.h"
#include "runtimes/scouts.h"
#include "unwind/frame.h"

// An address, and what is known of it.
struct resolved {
	struct sites *sites; // NULL for an address that nothing maps.
	struct site *site;
	enum frame_kind kind;
	bool foreign; // It is mapped, but not from a binary that could be read.
};

// The folder, as a runtime sees it. It outlives the runtime.
struct runtime_host {
	bool live; // The processes are this machine's, and the samples recent.
	bool replaying; // A kept recording: its notes stand in for the processes.
	bool same_host; // Its pids may be this machine's.
	bool monotonic; // The recording's clock is CLOCK_MONOTONIC.
	bool no_inline;
	bool keeps_notes;
	const char *symfs; // Or NULL.
	int64_t wall_offset; // Unix time less the recording's clock; INT64_MAX if it is not known.
	int64_t written; // When the recording ended, in Unix nanoseconds; or 0.
	struct table *table;
	struct pins *pins; // Or NULL.
	struct profile *profile; // In the making, for notices and losses. It changes between calls.

	// Finds a symbol, or with a leading "." a section, in the file of a mapping. It gives the
	// address in that process. The answer is not cached.
	bool (*find_symbol)(struct runtime_host *host, struct process *process,
			    struct mapping *mapping, const char *name, uint64_t *address);
	struct buf notes; // See runtime_note().
};

struct runtime_sample {
	const struct perf_sample *sample;
	struct process *process;
	int64_t time;
};

// The user's part of a stack, innermost first.
struct runtime_stack {
	struct resolved *frames;
	size_t count, capacity;
	bool truncated;
	// For each frame as it was before any was inserted or removed. `places` is NULL unless a
	// copy of the stack was unwound.
	const uint64_t *addresses;
	const struct unwind_position *places;
};

// Any function may be NULL. Sites that a runtime hands out need last only until it is next called.
struct runtime_ops {
	// `scout` is what scout_create() gave, or NULL. It runs on in its own thread.
	void *(*create)(struct runtime_host *host, void *scout);
	void (*destroy)(void *state);
	// Before each recording: the time to forget processes that have left the table.
	void (*begin_round)(void *state);
	size_t (*bytes)(const void *state); // Of memory.
	// A record of one of the ASSIST_RUNTIME_KINDS. False if it is damaged.
	bool (*take_record)(void *state, unsigned kind, const struct runtime_sample *record);
	// What runtime_note() saved, before the recording during which it was saved.
	void (*take_note)(void *state, struct cursor note);
	// Offered each frame in foreign code: see unwind/unwind.h. `index` is its place in the
	// stack.
	enum unwind_advice (*step)(void *state, const struct runtime_sample *sample, size_t index,
				   struct frame *frame, const struct machine *machine);
	// Offered each stack that has a foreign frame, or whose sample has a runtime's section.
	// Only the last runtime in the table may insert or remove frames.
	void (*rewrite)(void *state, const struct runtime_sample *sample,
			struct runtime_stack *stack);

	// NULL means that it has nothing to do here; it has logged any reason.
	void *(*scout_create)(const struct scout_host *host);
	void (*scout_destroy)(void *scout);
	// An executable mapping was made.
	void (*scout_mapped)(void *scout, const struct file_claim *claim,
			     const struct witness *witness, uint64_t offset);
	// At the start, and whenever mappings may have been missed.
	void (*scout_rescan)(void *scout);
};

// Notes are stored under these numbers, so they never change.
enum runtime_id { RUNTIME_HOTSPOT, RUNTIME_JIT, RUNTIME_PYTHON, RUNTIME_COUNT };

extern const struct runtime_ops hotspot_ops, jit_ops, python_ops;
extern const struct runtime_ops *const runtime_table[RUNTIME_COUNT];

// With host->keeps_notes, saves what was read from a process, so that a replay can do without it.
// Notes are a stored format: begin each with a byte for its kind, and never redefine a kind.
void runtime_note(struct runtime_host *host, enum runtime_id id, const void *data, size_t size);
