// The cgroup of a task.
#pragma once

#include "bpf/kernel.bpf.h"

struct kernfs_node {
	__u64 id;
} RELOCATED;

struct cgroup {
	struct kernfs_node *kn;
} RELOCATED;

struct cgroup_subsys_state {
	struct cgroup *cgroup;
} RELOCATED;

struct css_set {
	struct cgroup_subsys_state *subsys[1];
} RELOCATED;

struct task_struct___grouped {
	struct css_set *cgroups;
} RELOCATED;

enum cgroup_subsys_id { perf_event_cgrp_id };

// As in perf's samples.
static __always_inline __u64 cgroup_of(struct task_struct *task)
{
	if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, perf_event_cgrp_id))
		return 0;
	struct css_set *set = BPF_CORE_READ((struct task_struct___grouped *)task, cgroups);
	__u64 index = bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id);
	struct cgroup_subsys_state *state = NULL;
	bpf_probe_read_kernel(&state, sizeof(void *), (void *)set->subsys + index * sizeof(void *));
	return BPF_CORE_READ(state, cgroup, kn, id);
}
