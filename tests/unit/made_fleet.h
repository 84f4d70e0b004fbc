// Made-up snapshots of a few hosts, and what a query of them should give.
#pragma once

#include "base/clock.h"
#include "profile/output.h"
#include "profile/view.h"

#define MADE_T0 (20000 * DAY)

typedef VEC(struct profile *) made_fleet;

// Ten seconds with CPU time, waits in pieces, a span, a gap, losses and a GPU. The same arguments
// give the same samples.
struct profile *made_snapshot(unsigned host, int64_t start);

void made_fleet_deinit(made_fleet *fleet);

// All of them, merged through the view in the plain way.
struct profile *made_fleet_merge(const made_fleet *fleet, const struct view *view);

// Folded text, followed by the range, losses, gaps and notices. The caller frees it.
char *made_summary(const struct profile *profile, const struct output_options *options);
