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

SEC("perf_event")
int perfsnap_sample(struct bpf_perf_event_data *ctx)
{
	struct draft *draft = draft_begin(ASSIST_SAMPLE, ctx->sample_period);
	if (!draft || !capture_stacks(ctx, bpf_get_current_task_btf(), draft, 0))
		return KEEP_PERFS_SAMPLE;
	long result = draft_send(ctx, draft);
	return !result || result == -ENOSPC ? DROP_PERFS_SAMPLE : KEEP_PERFS_SAMPLE;
}
