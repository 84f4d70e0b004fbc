// Joins GPUs' readings to samples, one profile at a time, as docs/gpu-idle.md describes. It holds
// no samples: only each series' last few readings, and the totals of each job.
#pragma once

#include "profile/stretches.h"
#include "profile/view.h"

// Labels that samples gain.
#define GPU_JOB_LABEL "gpu_job"
#define GPU_BYSTANDER_LABEL "gpu_bystander" // "1" on a wait that the GPU's work came and went in.

#define GPU_NO_JOB "[no job]" // Stands for the time in which no process held a GPU.

// Series of the result, by job, host and GPU. Each is a total, which is the sum of its points.
#define GPU_TOTAL_PREFIX "gpu_job_"
#define GPU_TOTAL_HELD GPU_TOTAL_PREFIX "held" // Seconds that have a reading of utilization.
#define GPU_TOTAL_IDLE GPU_TOTAL_PREFIX "idle" // The part of them that the view keeps: this,
#define GPU_TOTAL_BUSY GPU_TOTAL_PREFIX "busy" // or this.
#define GPU_TOTAL_METERED GPU_TOTAL_PREFIX "metered" // The part of that with a reading of power.
#define GPU_TOTAL_ENERGY GPU_TOTAL_PREFIX "energy" // Joules, in that part.

#define GPU_JOIN_MAX_STEPS 200000000 // For one profile.

// The labels by which a selector chooses GPUs, and not samples.
#define GPU_DEVICE_KEYS "gpu", "pci"

// A process's part in the profile at hand.
struct gpu_member {
	const char *name; // Of its job. It lasts as long as the join.
	uint32_t job;
	stretch_list kept; // When one of its job's GPUs was as the view asks.
	stretch_list
		turns; // The instants at which one ceased to be, from the last before the profile.
};

struct gpu_join;

// Borrows the view's selector.
NEVER_NULL struct gpu_join *gpu_join_create(const struct view *view);
void gpu_join_destroy(struct gpu_join *join); // Accepts NULL.
size_t gpu_join_bytes(const struct gpu_join *join); // Of memory.

// What is left of the view's selector for samples; or NULL. It lasts as long as the join.
const struct selector *gpu_join_selector(const struct gpu_join *join);

// Takes in a profile's readings. The next four are about that profile, which must last till then.
bool gpu_join_begin(struct gpu_join *join, const struct profile *from, struct error *err);
// NULL for a thread of no job, or past the limit of steps. It lasts until the next call.
const struct gpu_member *gpu_join_member(struct gpu_join *join, uint32_t thread);
// Whether a series belongs in the result, for all that the join knows.
bool gpu_join_keeps_series(struct gpu_join *join, const struct profile_series *series);
// Whether it has a job that the selector has taken, by a holder or by a sample.
bool gpu_join_has_chosen_job(const struct gpu_join *join);
// Counts work. Fails with EFBIG from the limit on.
bool gpu_join_spend(struct gpu_join *join, size_t steps, struct error *err);

void gpu_join_choose(struct gpu_join *join, uint32_t job); // A sample of it has been kept.

// Gives the result the totals and a notice. Fails with ENOENT if no GPU had readings.
bool gpu_join_conclude(const struct gpu_join *join, struct profile *result, struct error *err);
