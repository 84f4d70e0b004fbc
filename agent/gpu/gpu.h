// Counters of GPUs, and of whatever plug-ins read. Each source runs in a child process and writes
// into a ring; the workers empty the rings, and the readings wait until a snapshot takes them.
#pragma once

#include "base/loop.h"
#include "base/options.h"
#include "base/workers.h"
#include "profile/profile.h"

#define GPU_CHILD_ROLE "gpu"

struct gpu_config;
struct gpu;

// The defaults, and the flags that change them. The table lasts as long as the config.
NEVER_NULL struct gpu_config *gpu_config_create(void);
void gpu_config_destroy(struct gpu_config *config);
const struct option_spec *gpu_config_options(const struct gpu_config *config);
bool gpu_config_check(struct gpu_config *config, struct error *err); // Once, after parsing.

// Says whether a process may appear in series. `labels` is key, value, ..., NULL, with its pid,
// process and cgroup. It is called from any thread. All zeros lets every process appear.
struct gpu_censor {
	bool (*may_name)(const void *context, const char *const *labels);
	const void *context;
};

// On the loop's thread. A host with no GPU or no library is not an error. Buffers are sized for
// snapshots `interval` nanoseconds apart. The config must outlast it.
struct gpu *gpu_create(const struct gpu_config *config, struct loop *loop, struct workers *workers,
		       int64_t interval, struct gpu_censor censor, struct error *err);
void gpu_destroy(struct gpu *gpu); // Accepts NULL. After workers_destroy(), before loop_destroy().

// From any thread, without waiting for a driver. Moves the readings older than `end`, a
// CLOCK_MONOTONIC time, into the profile's series, adding `wall_offset`, and counts those dropped.
void gpu_drain(struct gpu *gpu, int64_t end, int64_t wall_offset, struct profile *profile);

// The same, but the readings stay for gpu_drain().
void gpu_peek(struct gpu *gpu, int64_t end, int64_t wall_offset, struct profile *profile);
// From any thread. The latest percentages of the idlest and the busiest GPU; false if there are
// none.
bool gpu_utilization(struct gpu *gpu, double *least, double *most);

typedef VEC(int32_t) gpu_pid_list;

// From any thread. Replaces the list's contents with the pids that hold a GPU, in order and each
// once. One comes within a --gpu-interval, and goes within three, or 2 s if that is longer. Those
// that the censor hides are left out.
void gpu_holders(struct gpu *gpu, gpu_pid_list *out);

// On the loop's thread. Ends every reader, until it is called with false.
void gpu_set_paused(struct gpu *gpu, bool paused);

// On the loop's thread. Appends Prometheus text.
void gpu_write_metrics(struct gpu *gpu, struct buf *out);

// main() calls it for CHILD_ROLE_FLAG GPU_CHILD_ROLE, with its own arguments.
int gpu_child_main(int argc, char **argv);
