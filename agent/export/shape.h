// A snapshot with only what another backend is to get: no times, and only the labels that suit it.
#pragma once

#include "agent/export/backend.h"
#include "agent/export/splitter.h"
#include "profile/profile.h"

#define SHAPE_MAX_SERIES 512 // For each event.
#define SHAPE_OTHERS "[other]" // The service and the process of all series beyond that.

enum shape_flag {
	// For a backend that keeps a series for each set of labels. Those with many values go, and
	// each set that is left becomes a process that has nothing but its labels.
	SHAPE_SERIES = 1,
	// Every frame gets a name, and none keeps its address.
	SHAPE_ONLY_NAMES = 2,
};

// The samples are distinct, and in order of process and then event. The snapshot's own labels are
// on each process. Counts are scaled to the event's period.
NEVER_NULL struct profile *shape_samples(const struct profile *from, const struct backend *backend,
					 unsigned flags);

// Some of those samples. Pyroscope takes profiles with equal labels and times for repeats of one
// another, so each part starts a millisecond after the one before.
NEVER_NULL struct profile *shape_part(const struct profile *shaped, const struct splitter *part);

// Some of a snapshot's readings, which are numbered through all of its series.
NEVER_NULL struct profile *shape_readings(const struct profile *from, const struct backend *backend,
					  const struct splitter *part);
