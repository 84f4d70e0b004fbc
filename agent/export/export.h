// Delivers snapshots: to --output, and through the disk spool to each server. Every function here
// is for the loop's thread, and none but exporter_create() waits for a disk or the network.
//
// One job does all the work on disks, and each server has one job for the network. They hand over
// through the loop, so nothing here needs a lock.
#pragma once

#include "base/buf.h"
#include "base/options.h"
#include "base/workers.h"
#include "profile/profile.h"

struct export_config;
struct exporter;

// The defaults, and the flags that change them. The table lasts as long as the config.
NEVER_NULL struct export_config *export_config_create(void);
void export_config_destroy(struct export_config *config);
const struct option_spec *export_config_options(const struct export_config *config);
// After the flags are read. A failure is wrong usage, and names the flag.
bool export_config_check(const struct export_config *config, struct error *err);

// state_dir is the agent's private, locked folder, open for reading; it is borrowed.
struct exporter *exporter_create(const struct export_config *config, int state_dir,
				 struct loop *loop, struct workers *workers, struct error *err);
void exporter_destroy(struct exporter *exporter); // Accepts NULL. Only once it has finished.

// Appends "the collector and the output", or the like: those that take copies, if any.
void exporter_append_destinations(const struct exporter *exporter, struct buf *out);

// Takes the profile. `snapshot` is its encoding, which is copied; if that is NULL or empty, it is
// encoded on a worker. If too many wait, copies are dropped first.
void exporter_submit(struct exporter *exporter, struct profile *profile,
		     const struct buf *snapshot);

// Stores all that was submitted, tries for a bounded time to deliver it, and then calls `done`.
// `kept` is false if, for some destination, a snapshot of this run is neither delivered nor stored.
// `done` runs in a later turn of the loop.
void exporter_finish(struct exporter *exporter, void (*done)(void *context, bool kept),
		     void *context);

// Appends Prometheus text.
void exporter_write_metrics(struct exporter *exporter, struct buf *out);
