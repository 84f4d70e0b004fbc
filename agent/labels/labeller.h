// Gives processes the labels of docs/labels.md. Its own threads gather what that takes, so no call
// here waits for the API server, a disk or a process for longer than LABELLER_PATIENCE.
#pragma once

#include "agent/labels/config.h"
#include "base/clock.h"
#include "profile/profile.h"

#define LABELLER_PATIENCE (250 * MILLISECOND) // For each profile, and only for what is new in it.

struct labeller;

// Borrows the config and the folder. Profiles come `interval` apart.
struct labeller *labeller_create(const struct labels_config *config, int state_dir,
				 int64_t interval, struct error *err);
void labeller_destroy(struct labeller *labeller); // Accepts NULL.

// These three are for any thread, and never wait.
void labeller_note_process(struct labeller *labeller, int32_t pid, bool execed); // Else forked.
void labeller_write_metrics(struct labeller *labeller, struct buf *out);
// Adds to a set that has `pid`, and may have `process` and `cgroup`, from what is known already.
struct standing labeller_label_set(struct labeller *labeller, struct profile *profile,
				   uint32_t *set);

// The rest are for one thread at a time.

// Labels each process, and each series that has a `pid`. The caller frees the result.
struct standings labeller_apply(struct labeller *labeller, struct profile *profile);
// Adds the series cpu_throttled for the cgroups of its processes. The times are CLOCK_MONOTONIC.
void labeller_add_throttling(struct labeller *labeller, struct profile *profile, int64_t start,
			     int64_t end, int64_t wall_offset);
void labeller_close_window(struct labeller *labeller, int64_t end);
