// Decodes the kernel's records. Results point into the record, and nothing is allocated.
// A record here is a perf_event_header followed by the rest of its stated size, at any alignment.
#pragma once

#include "perfdata/header.h"

// Newer than the kernel headers that we build with.
#define RECORD_CALLCHAIN_DEFERRED 22
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

// Times are kept below this, so that offsets can be added to them.
#define PERF_MAX_TIME (INT64_C(1) << 61)

static inline struct perf_event_header perf_record_head(const uint8_t *record)
{
	struct perf_event_header head;
	memcpy(&head, record, sizeof(head));
	return head;
}

// Finds the record's event, as a position in header->events, and its time, which is 0 if it has
// none. False if it is too short, or is a sample of no known event.
bool perf_record_identify(const struct perf_header *header, const uint8_t *record, uint32_t *event,
			  int64_t *time);

struct perf_sample {
	unsigned mode; // PERF_RECORD_MISC_KERNEL and so on.
	int32_t pid, tid; // -1 when unknown.
	uint64_t ip, period, cgroup;
	bool has_ip;
	const uint8_t *chain; // u64 addresses and PERF_CONTEXT_* marks, innermost first.
	size_t chain_count;
	const uint8_t *calls; // From --call-graph lbr: {from, to, flags}, innermost first.
	size_t call_count;
	uint64_t register_abi; // PERF_SAMPLE_REGS_ABI_*
	uint64_t register_mask;
	const uint8_t *registers;
	bool has_copy; // Of the stack, with registers. It may be empty.
	const uint8_t *stack;
	size_t stack_size; // The bytes that are real.
	const uint8_t *sections; // Of a record that BPF wrote: see perfdata/assist.h.
	size_t sections_size;
	bool has_runtime_section;
};

struct perf_mapping {
	int32_t pid;
	uint64_t start, end, offset;
	uint32_t major, minor; // These four are 0 in old records and in those with a build id.
	uint64_t inode, generation;
	struct perf_build_id build_id;
	bool executable, kernel, guest;
	const char *path;
};

struct perf_comm {
	int32_t pid, tid;
	bool exec;
	const char *name;
};

struct perf_task { // FORK and EXIT.
	int32_t pid, parent_pid, tid, parent_tid;
	bool synthesized; // perf's account of a task that was already there.
};

struct perf_ksymbol {
	uint64_t address;
	uint32_t size;
	bool removed;
	const char *name;
};

struct perf_cgroup {
	uint64_t id;
	const char *path;
};

struct perf_deferred_chain {
	uint64_t cookie;
	const uint8_t *chain;
	size_t chain_count;
};

// Each is false if the record is damaged.
bool perf_decode_sample(const struct perf_event *event, const uint8_t *record,
			struct perf_sample *out);
bool perf_decode_mapping(const uint8_t *record, struct perf_mapping *out);
bool perf_decode_comm(const uint8_t *record, struct perf_comm *out);
bool perf_decode_task(const uint8_t *record, struct perf_task *out);
bool perf_decode_ksymbol(const uint8_t *record, struct perf_ksymbol *out);
bool perf_decode_cgroup(const uint8_t *record, struct perf_cgroup *out);
bool perf_decode_deferred_chain(const uint8_t *record, struct perf_deferred_chain *out);
bool perf_decode_lost(const uint8_t *record, uint64_t *count); // LOST and LOST_SAMPLES.
