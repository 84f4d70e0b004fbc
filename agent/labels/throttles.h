// Follows how long cgroups are held back by a CPU quota, their own or an ancestor's. Any thread may
// use it, and times are CLOCK_MONOTONIC.
#pragma once

#include "base/clock.h"
#include "profile/profile.h"

#define THROTTLES_MAX_CGROUPS 4096
#define THROTTLES_MAX_FILES 2048 // That are held open, one for each quota over each cgroup.
#define THROTTLES_MAX_POINTS 262144
#define THROTTLES_RECHECK (10 * SECOND) // For a quota that has been set or lifted.

typedef VEC(struct profile_point) point_list;

struct throttles;

// `top` is where the hierarchy with the cpu controller is mounted, or NULL. It is borrowed.
NEVER_NULL struct throttles *throttles_create(const char *top, int64_t retention);
void throttles_destroy(struct throttles *throttles); // Accepts NULL.

// Has the cgroup followed, until `retention` after the last such call.
void throttles_follow(struct throttles *throttles, const char *path, int64_t now);
// Takes a reading of each that has a quota. For one thread; it holds no lock while it reads.
void throttles_poll(struct throttles *throttles, int64_t now);

// Appends the running total in nanoseconds over [start, end), if it rose.
void throttles_report(struct throttles *throttles, const char *path, int64_t start, int64_t end,
		      point_list *out);
void throttles_forget(struct throttles *throttles, int64_t end); // Once that window is closed.
size_t throttles_count_limited(struct throttles *throttles);
