// The tallies of calls, and the records that empty them into perf's rings.
#pragma once

#include "bpf/calls_kernels.bpf.h"
#include "bpf/capture.bpf.h"
#include "bpf/cgroup.bpf.h"

#define MILLISECOND 1000000ULL
#define SECOND (1000 * MILLISECOND)

#define MAX_TALLIES 16384
#define MAX_DETAILED_TALLIES 12288 // Further ones are only by thread and function.
#define TALLY_IDLE (5 * SECOND) // After which it is removed.
#define TALLY_REMOVED (1ULL << 63) // In counts.begun.

// A CPU's ring takes a byte of stacks in each microsecond, and this many at once. perf wakes while
// half of a ring, which is at least 256 KiB, is still free.
#define BYTE_TIME 1000
#define RING_BURST (160 * 1024ULL * BYTE_TIME)
#define STACK_BURST SECOND

// The rest of the key is 0 in a tally that is not detailed.
struct tally_key {
	__u32 tid, function;
	__u64 caller, sp;
	struct kernel kernel;
};

struct tally {
	struct calls_origin origin;
	struct calls_counts counts;
	__u64 used; // When.
	__u64 flushed; // In which round.
	// These are touched only by the thread itself.
	__u64 second; // When the calls of `recent` began.
	__u32 recent, skip; // `skip` calls go by before the next stack is taken.
	bool has_stack, has_name;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_TALLIES);
	__type(key, struct tally_key);
	__type(value, struct tally);
} call_tallies SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, CALLS_MAX_FUNCTIONS);
	__type(key, __u32);
	__type(value, struct calls_function);
} call_functions SEC(".maps");

struct call_cpu {
	__u64 drafting; // A probe's program can be preempted by another's.
	__u64 ring_due;
	struct tally_key key; // Of the record that is being drafted.
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct call_cpu);
} call_cpus SEC(".maps");

const volatile struct calls_settings calls_settings SEC(".rodata.calls");

static const struct tally no_tally;
static __u64 last_tally, live_tallies, dropped_calls, stack_due;

static __always_inline __u64 later(__u64 a, __u64 b)
{
	return a > b ? a : b;
}

static __always_inline struct tally *tally_create(const struct tally_key *key, __u64 now)
{
	if (bpf_map_update_elem(&call_tallies, key, &no_tally, BPF_NOEXIST))
		return NULL;
	__sync_fetch_and_add(&live_tallies, 1);
	struct tally *tally = bpf_map_lookup_elem(&call_tallies, key);
	__u32 id = key->function;
	const struct calls_function *function = bpf_map_lookup_elem(&call_functions, &id);
	if (!tally || !function)
		return NULL;
	struct task_struct *task = bpf_get_current_task_btf();
	struct calls_origin *origin = &tally->origin;
	origin->tally = __sync_fetch_and_add(&last_tally, 1) + 1;
	origin->cgroup = cgroup_of(task);
	origin->pid = task_pid(task);
	origin->tid = task_tid(task);
	origin->caller = key->caller;
	origin->stubs[0] = key->kernel.stub; // From ROCm 4.5 on, a handle points at the stub.
	read_user(task, &origin->stubs[1], sizeof(*origin->stubs), key->kernel.stub);
	bpf_probe_read_kernel(origin->function, sizeof(origin->function), function->name);
	tally->used = now;
	return tally;
}

// It may take the detail out of *key. NULL if there is no room at all.
static __always_inline struct tally *tally_find(struct tally_key *key, __u64 now)
{
	struct tally *tally = bpf_map_lookup_elem(&call_tallies, key);
	if (!tally && live_tallies >= MAX_DETAILED_TALLIES) {
		*key = (struct tally_key){ key->tid, key->function };
		tally = bpf_map_lookup_elem(&call_tallies, key);
	}
	if (!tally)
		return tally_create(key, now);
	tally->used = now;
	return tally;
}

static __always_inline void counts_add(struct tally *tally, const struct calls_counts *more)
{
	if (more->begun &&
	    (!tally || __sync_fetch_and_add(&tally->counts.begun, more->begun) & TALLY_REMOVED))
		__sync_fetch_and_add(&dropped_calls, more->begun);
	if (tally && (more->timed | more->nanoseconds)) {
		__sync_fetch_and_add(&tally->counts.nanoseconds, more->nanoseconds);
		__sync_fetch_and_add(&tally->counts.timed, more->timed);
	}
}

// In the reverse order, so that no call's end is reported before its start.
static __always_inline void counts_take(struct tally *tally, struct calls_counts *out)
{
	out->timed = __sync_lock_test_and_set(&tally->counts.timed, 0);
	out->nanoseconds = __sync_lock_test_and_set(&tally->counts.nanoseconds, 0);
	out->begun = __sync_fetch_and_and(&tally->counts.begun, TALLY_REMOVED) & ~TALLY_REMOVED;
}

// A tally's first stack may use all of a burst, and later ones half.
static __always_inline bool within(__u64 due, __u64 now, __u64 burst, bool first)
{
	return due <= now + (first ? burst : burst / 2);
}

struct small_record {
	struct assist_head head;
	struct assist_section section;
	struct calls_report report;
};

static __always_inline struct call_cpu *this_cpu(void)
{
	__u32 zero = 0;
	return bpf_map_lookup_elem(&call_cpus, &zero);
}

static __always_inline struct draft *this_draft(void)
{
	__u32 cpu = bpf_get_smp_processor_id();
	return bpf_map_lookup_elem(&drafts, &cpu);
}

static __always_inline void draft_report(struct draft *draft, struct tally *tally, __u16 kind,
					 const struct calls_counts *own)
{
	struct small_record *record = (void *)draft->bytes;
	struct calls_report *report = &record->report;
	draft_restart(draft, kind, 0);
	record->section = (struct assist_section){ CALLS_REPORT, sizeof(*report) };
	draft->size = sizeof(*record);
	bpf_probe_read_kernel(&report->origin, sizeof(report->origin), &tally->origin);
	if (kind == CALLS_COUNTS)
		counts_add(tally, own);
	counts_take(tally, &report->earlier);
	report->own = (struct calls_counts){ 0 };
	if (kind != CALLS_COUNTS)
		report->own = *own;
	if (kind == CALLS_ENDED && report->earlier.begun) { // This call is among them.
		report->earlier.begun--;
		report->own.begun = 1;
	}
}

// If the budgets allow, takes this CPU's draft and begins a record of `own` that is to have the
// thread's stack. A kernel's name can be read only now, so that is sent even without one. Returns
// the record's kind, and then tally_send() must follow; or 0, and `own` is not counted.
static __always_inline __u16 tally_draft(struct tally *tally, const struct tally_key *key,
					 __u16 kind, const struct calls_counts *own, __u64 now)
{
	struct call_cpu *cpu = this_cpu();
	struct draft *draft = this_draft();
	if (!cpu || !draft)
		return 0;
	bool first = !tally->has_stack || kind == CALLS_ENDED;
	if (!within(cpu->ring_due, now, RING_BURST, first) ||
	    !within(stack_due, now, STACK_BURST, first)) {
		if (tally->has_name || !(key->kernel.text | key->kernel.copy) ||
		    !within(cpu->ring_due, now, RING_BURST * 5 / 4, true))
			return 0;
		kind = CALLS_COUNTS;
	}
	if (__sync_lock_test_and_set(&cpu->drafting, 1))
		return 0;
	cpu->key = *key;
	cpu->ring_due = later(cpu->ring_due, now);
	if (kind != CALLS_COUNTS)
		stack_due = later(stack_due, now) + calls_settings.stack_interval;
	draft_report(draft, tally, kind, own);
	if (key->kernel.text | key->kernel.copy)
		kernel_add_name(draft, &key->kernel);
	return kind;
}

// Counts that find the ring full go back to their tally.
static __always_inline void tally_send(void *ctx)
{
	struct call_cpu *cpu = this_cpu();
	struct draft *draft = this_draft();
	if (!cpu || !draft)
		return;
	const struct small_record *record = (void *)draft->bytes;
	struct tally *tally = bpf_map_lookup_elem(&call_tallies, &cpu->key);
	if (draft_send(ctx, draft) != 0) {
		counts_add(tally, &record->report.earlier);
		counts_add(tally, &record->report.own);
	} else if (tally) {
		tally->has_name = true;
		tally->has_stack |= record->head.kind != CALLS_COUNTS;
	}
	cpu->ring_due += draft->size * BYTE_TIME;
	__sync_lock_test_and_set(&cpu->drafting, 0);
}

struct flush {
	void *ctx;
	__u64 round, now;
	__u32 sent;
};

static long flush_tally(void *map, const struct tally_key *key, struct tally *tally,
			struct flush *flush)
{
	if (!tally->used || tally->flushed == flush->round)
		return 0;
	tally->flushed = flush->round;
	if (!(tally->counts.begun | tally->counts.timed)) {
		if (tally->used + TALLY_IDLE < flush->now &&
		    __sync_val_compare_and_swap(&tally->counts.begun, 0, TALLY_REMOVED) == 0 &&
		    bpf_map_delete_elem(map, key) == 0)
			__sync_fetch_and_add(&live_tallies, -1);
		return 0;
	}
	struct small_record record = { record_head(CALLS_COUNTS, 0),
				       { CALLS_REPORT, sizeof(record.report) } };
	bpf_probe_read_kernel(&record.report.origin, sizeof(tally->origin), &tally->origin);
	counts_take(tally, &record.report.earlier);
	if (record_send(flush->ctx, &record, sizeof(record)) != 0)
		counts_add(tally, &record.report.earlier);
	return ++flush->sent >= CALLS_FLUSH_RECORDS;
}

// Returns whether the round needs another run.
static __always_inline bool tallies_flush(void *ctx, __u64 round)
{
	struct assist_head loss =
		record_head(CALLS_DROPPED, __sync_lock_test_and_set(&dropped_calls, 0));
	if (loss.period && record_send(ctx, &loss, sizeof(loss)) != 0)
		__sync_fetch_and_add(&dropped_calls, loss.period);
	struct flush flush = { ctx, round, bpf_ktime_get_ns() };
	bpf_for_each_map_elem(&call_tallies, flush_tally, &flush, 0);
	return flush.sent >= CALLS_FLUSH_RECORDS;
}
