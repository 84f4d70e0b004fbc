// The live JVMs, and a cache of what has been read from each. Nothing cached is used in a later
// round until its seals have been checked, or the JVM has ended.
#pragma once

#include "runtimes/hotspot/probe.h"
#include "runtimes/runtime.h"

#define JVMS_MAX 256
#define JVMS_CACHE_BYTES (32 * MIB) // For all together.
#define JVMS_IDLE_TIME (5 * MINUTE) // After which one is forgotten.
#define JVM_READ_TIME (2 * SECOND) // Spent reading one JVM, in a round.
#define JVMS_WAIT_TIME (10 * SECOND) // Spent waiting for all, the wait for a thread included.

typedef VEC(struct blob *) blob_list;

struct jvm {
	struct jvms *all;
	int32_t pid;
	uint64_t library; // Where libjvm.so was mapped,
	int64_t mapped; // and when.
	int64_t wanted; // CLOCK_MONOTONIC

	struct probe *probe; // NULL unless it can be read.
	uint64_t low, high; // The bounds of the code cache; 0 until it has been read.
	bool unsupported, ended;
	char notice[200]; // Why it cannot be read, or "".
	uint32_t tried, checked; // Rounds.
	int64_t spent; // In this round.

	blob_list blobs; // In order, and apart.
	blob_list retired; // Found in this round to have been freed.
	struct map methods; // By address.
};

// All zeros but the host is an empty set.
struct jvms {
	struct runtime_host *host;
	struct map by_pid;
	uint32_t round;
	int64_t waited;
	size_t bytes;
};

void jvms_deinit(struct jvms *jvms);
void jvms_begin_round(struct jvms *jvms);

// The JVM of a sample whose process has mapped libjvm.so. NULL at the limit.
struct jvm *jvms_find(struct jvms *jvms, const struct runtime_sample *sample,
		      struct mapping *library);

// What these give lasts until the next call of either.

// The blob that holds an address now, and one that held it in an earlier round. Each may be NULL.
void jvm_blobs_at(struct jvm *jvm, uint64_t address, const struct blob *out[2]);
const struct method *jvm_method(struct jvm *jvm, uint64_t address); // Or NULL.
