// Runs for each sample of perf's event, and writes a smaller and deeper one in its place.
#include <asm-generic/errno-base.h>

#include "bpf/capture.bpf.h"

enum { DROP_PERFS_SAMPLE, KEEP_PERFS_SAMPLE };

char LICENSE[] SEC("license") = "Dual BSD/GPL"; // The kernel lends its readers only to such.

// As in <linux/bpf_perf_event.h>, which needs the target's own headers.
struct bpf_perf_event_data {
#ifdef __TARGET_ARCH_x86
	__u64 registers[21];
#else
	__u64 registers[34];
#endif
	__u64 sample_period;
};

// What the context really is.
struct bpf_perf_event_data_kern {
	struct perf_event *event;
} RELOCATED;

struct perf_event {
	struct perf_event *parent; // Of one that a new thread has inherited.
	__u64 id;
} RELOCATED;

static __always_inline void add_event(struct bpf_perf_event_data_kern *ctx, struct draft *draft)
{
	struct perf_event *event = BPF_CORE_READ(ctx, event),
			  *parent = BPF_CORE_READ(event, parent);
	event = parent ? parent : event;
	__u64 start = section_begin(draft, ASSIST_EVENT);
	draft_add_word(draft, BPF_CORE_READ(event, id));
	section_end(draft, start);
}

SEC("perf_event")
int perfsnap_sample(struct bpf_perf_event_data *ctx)
{
	struct draft *draft = draft_begin(ASSIST_SAMPLE, ctx->sample_period);
	if (!draft)
		return KEEP_PERFS_SAMPLE;
	add_event((void *)ctx, draft);
	if (!capture_stacks(ctx, bpf_get_current_task_btf(), draft, 0))
		return KEEP_PERFS_SAMPLE;
	long result = draft_send(ctx, draft);
	return !result || result == -ENOSPC ? DROP_PERFS_SAMPLE : KEEP_PERFS_SAMPLE;
}
