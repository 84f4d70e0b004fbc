// Builds a record of perfdata/assist_format.h, and writes it into perf's ring of this CPU.
#pragma once

#include "bpf/kernel.bpf.h"
#include "perfdata/assist_format.h"

#define DRAFT_MASK 0xffff
#define DRAFT_SLACK 4096 // The most that one write at draft_end() may take.

struct draft {
	__u64 size; // Whoever adds to it keeps it within ASSIST_MAX_BYTES.
	__u8 bytes[DRAFT_MASK + 1 + DRAFT_SLACK];
};

// One for each CPU, which the loader counts; a per-CPU map cannot hold so much. Each object has its
// own, so only those of its programs that cannot interrupt one another may use it.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct draft);
} drafts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} outputs SEC(".maps");

static __always_inline struct assist_head record_head(__u16 kind, __u64 period)
{
	return (struct assist_head){ ASSIST_MAGIC, ASSIST_VERSION, kind, period };
}

#ifdef READS_OTHER_TASKS
static __always_inline long record_send(void *ctx, void *record, __u64 size); // The object's own.
#else
// For a record that was built anywhere. It gets the time, and the current task's ids and cgroup.
// -ENOSPC means that the ring is full, which the kernel reports as a loss.
static __always_inline long record_send(void *ctx, void *record, __u64 size)
{
	return bpf_perf_event_output(ctx, &outputs, BPF_F_CURRENT_CPU, record, size);
}
#endif

static __always_inline void draft_restart(struct draft *draft, __u16 kind, __u64 period)
{
	*(struct assist_head *)draft->bytes = record_head(kind, period);
	draft->size = sizeof(struct assist_head);
}

// This CPU's, or NULL.
static __always_inline struct draft *draft_begin(__u16 kind, __u64 period)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct draft *draft = bpf_map_lookup_elem(&drafts, &cpu);
	if (draft)
		draft_restart(draft, kind, period);
	return draft;
}

// The mask changes nothing. It shows the verifier that the offset is in bounds.
static __always_inline void *draft_at(struct draft *draft, __u64 offset)
{
	barrier_var(offset);
	return draft->bytes + (offset & DRAFT_MASK);
}

static __always_inline void *draft_end(struct draft *draft)
{
	return draft_at(draft, draft->size);
}

static __always_inline __u64 draft_room(const struct draft *draft)
{
	return draft->size < ASSIST_MAX_BYTES ? ASSIST_MAX_BYTES - draft->size : 0;
}

static __always_inline void draft_add_word(struct draft *draft, __u64 word)
{
	*(__u64 *)draft_end(draft) = word;
	draft->size += sizeof(word);
}

// Returns what section_end() takes. Setting draft->size to that takes the section back.
static __always_inline __u64 section_begin(struct draft *draft, __u32 type)
{
	__u64 start = draft->size;
	*(struct assist_section *)draft_end(draft) = (struct assist_section){ type };
	draft->size += sizeof(struct assist_section);
	return start;
}

static __always_inline void section_end(struct draft *draft, __u64 start)
{
	*(__u64 *)draft_end(draft) = 0; // Or the padding would be part of an earlier stack.
	draft->size = (draft->size + 7) & ~7ULL;
	struct assist_section *section = draft_at(draft, start);
	section->size = draft->size - start - sizeof(*section);
}

static __always_inline long draft_send(void *ctx, struct draft *draft)
{
	__u64 size = draft->size;
	barrier_var(size);
	return record_send(ctx, draft->bytes, size & DRAFT_MASK);
}
