// The labels that say where a process runs, and what is known of them. See docs/labels.md.
#pragma once

#include <stdint.h>

#include "base/vec.h"

#define LABEL_MAX_CHOSEN 16

enum label {
	LABEL_NAMESPACE,
	LABEL_POD,
	LABEL_POD_UID,
	LABEL_CONTAINER,
	LABEL_CONTAINER_ID,
	LABEL_IMAGE,
	LABEL_WORKLOAD,
	LABEL_WORKLOAD_KIND,
	LABEL_SERVICE,
	LABEL_UNIT,
	LABEL_SLURM_JOB,
	LABEL_RANK,
	LABEL_CHOSEN, // The first of --pod-label.
	LABEL_COUNT = LABEL_CHOSEN + LABEL_MAX_CHOSEN,
};

#define LABEL_BIT(label) (UINT32_C(1) << (label))
#define LABEL_ALL_BITS (LABEL_BIT(LABEL_COUNT) - 1)
#define LABEL_CHOSEN_BITS (LABEL_ALL_BITS & ~(LABEL_BIT(LABEL_CHOSEN) - 1))

// A text for each label, or NULL.
struct label_texts {
	const char *of[LABEL_COUNT];
};

enum admission {
	ADMISSION_GRANTED,
	ADMISSION_REFUSED, // By its pod's annotation, or the lack of one.
	ADMISSION_UNDECIDED, // That annotation is needed, and not known.
};

// What a process's labels do not tell. All zeros is nothing.
struct standing {
	uint32_t unknown; // Labels that may have a value other than the one given, or than none.
	enum admission admission;
};

// For each process and each series of a profile.
struct standings {
	VEC(struct standing) processes, series;
	bool selective; // Some pod is not admitted, whether or not it is in the profile.
};

static inline void standings_deinit(struct standings *standings)
{
	vec_free(&standings->processes);
	vec_free(&standings->series);
}
