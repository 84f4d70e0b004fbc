// Makes a profile from elsewhere into a regular snapshot, with the names that an agent would have
// used. docs/pyroscope.md has the rules.
#pragma once

#include "base/clock.h"
#include "profile/profile.h"

#define ADOPT_MAX_LABELS 64
#define ADOPT_MAX_EVENTS 32
#define ADOPT_MAX_DURATION (30 * DAY)
#define ADOPT_MAX_FREQUENCY 1000000
#define ADOPT_USUAL_FREQUENCY 100

struct adopt_label {
	const char *key, *value;
};

// What the sender says of the profile. Zero and NULL are "not said", and pointers are borrowed.
struct adoption {
	VEC(struct adopt_label) labels; // They win over the profile's own.
	int64_t start, duration; // Likewise.
	int64_t usual_start, usual_duration; // For a profile that lacks its own.
	int64_t now; // Must be set. A profile with no time at all ends then.
	bool arrival_counts; // Such a profile's id then depends on that, so it is never a repeat.
	const char *type; // What folded text counts: "cpu", "wall", "alloc_space" and so on.
	int64_t frequency; // Of its samples of time.
	const char *family; // "mutex" or "block", since both name their values alike.
};

// What was read. A snapshot that has no times counts as pprof.
enum adopt_source { ADOPT_FOLDED, ADOPT_PPROF, ADOPT_TIMED };

// Changes `from`, which is then good only for profile_destroy(). The id of the result follows from
// its content and from what was said. NULL means *err is set, with EBADMSG or EFBIG.
struct profile *adopt_profile(struct profile *from, enum adopt_source source,
			      const struct adoption *how, struct error *err);

// Makes it a named snapshot, with an id that follows from its own and the name.
void adopt_name(struct profile *snapshot, const char *name);

// One step of adopt_profile(), in place.
void adopt_labels(struct profile *profile, const struct adoption *how, enum adopt_source source);
