// Has an opener's thread read a JVM, and waits for it no longer than the opener's patience.
#pragma once

#include "runtimes/hotspot/blob.h"
#include "symbols/opener.h"

#define PROBE_MAX_BLOCKED 2 // So that hung JVMs leave the opener some threads.

enum probe_task { PROBE_ATTACH, PROBE_BLOB, PROBE_METHOD, PROBE_SEALS };

struct probe_check {
	struct seal seals[PEEK_MAX_SEALS];
	bool holds;
};

struct probe_target {
	int32_t pid, tid; // The thread serves if the first has exited.
	int64_t seen; // Unix nanoseconds. A process that started later is another.
	uint64_t structs, types; // See layout_read().
};

// It holds all that the thread touches, since the thread may outlast the wait.
struct probe {
	struct opener_job job;
	enum probe_task task;
	struct probe_target target;
	struct peek peek;

	// From PROBE_ATTACH.
	int error; // From opening the memory. ESRCH if the process is gone.
	struct layout layout;
	uint64_t low, high; // The bounds of the code cache; 0 until there is one.

	int64_t spent; // By the latest task.
	uint64_t address; // For PROBE_BLOB and PROBE_METHOD. The caller takes what they find.
	struct blob *blob;
	struct method *method;
	VEC(struct probe_check) checks;
};

NEVER_NULL struct probe *probe_create(const struct probe_target *target);
void probe_destroy(struct probe *probe); // Accepts NULL.

// False if it did not end in time. The probe is then no longer the caller's.
bool probe_run(struct probe *probe, struct opener *opener, enum probe_task task);
