// The inside of a join. gpu_join.c reads the series, gpu_members.c finds the processes of each job,
// and gpu_totals.c adds up the GPUs' time.
#pragma once

#include "profile/gpu_join.h"

#define GPU_STRETCH_STEPS 32 // The price of keeping a stretch, which bounds the memory too.

// Hosts, pods and names are ids in the join's texts, where 0 is "".

enum gpu_track_kind { GPU_TRACK_USE, GPU_TRACK_POWER, GPU_TRACK_HOLDER };

// A series. Between profiles it has only its last few points.
struct gpu_track {
	uint32_t device;
	enum gpu_track_kind kind;
	uint32_t job, pod; // With the pid, of a holder.
	int32_t pid;
	VEC(struct profile_point) points;
	int64_t period;
	stretch_list stretches;
};

struct gpu_host {
	uint32_t name;
	VEC(struct gpu_track) tracks;
	int64_t start; // Of its last profile.
	size_t round; // Likewise.
};

struct gpu_device {
	uint32_t host, pci, number;
	bool kept; // By its latest reading.
	int64_t turned; // When it last ceased to be; or 0.
};

// The holders of one host that go by one name.
struct gpu_job {
	uint32_t host, name;
	bool chosen;
};

// Of one job on one GPU, in seconds and joules.
struct gpu_total {
	uint32_t job, device;
	double held, kept, metered, energy, unread;
};

// One GPU in the profile at hand.
struct gpu_readings {
	uint32_t device;
	const stretch_list *use, *power;
	stretch_list kept, turns;
	const struct gpu_track *holders; // In order of job.
	size_t holder_count;
};

struct gpu_join {
	struct view view;
	struct selector *selector; // For samples.
	struct strtab texts;
	VEC(struct gpu_host) hosts;
	VEC(struct gpu_device) devices;
	VEC(struct gpu_job) jobs;
	VEC(struct gpu_total) totals;
	// Each gives a position, from 1.
	struct map host_places, device_places, job_places, total_places;
	size_t tracks;
	bool had_readings, passed_over, coarse, too_costly;

	// The profile at hand.
	const struct profile *from;
	size_t round, steps;
	VEC(uint32_t) present; // Jobs.
	VEC(struct gpu_member) members;
	struct map by_pid, by_pod, by_row; // To a position in the members, from 1.
	struct map parents;
	struct strtab blends; // Lists of members, whose stretches make up another's.
	VEC(uint32_t) blended;
};

static inline uint64_t gpu_key(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

static inline uint32_t gpu_text(struct gpu_join *join, const char *text)
{
	return text ? strtab_add(&join->texts, text, strlen(text)) : 0;
}

static inline bool gpu_is_spent(const struct gpu_join *join)
{
	return join->steps > GPU_JOIN_MAX_STEPS;
}

// gpu_join.c
uint32_t gpu_job_named(struct gpu_join *join, uint32_t host, const char *name);

// gpu_members.c. The first two take a label set of the profile at hand.
uint32_t gpu_host_of(struct gpu_join *join, uint32_t labels);
uint32_t gpu_pod_of(struct gpu_join *join, uint32_t labels);
void gpu_members_add(struct gpu_join *join, const struct gpu_readings *gpu);
void gpu_members_settle(struct gpu_join *join); // Once all GPUs have been added.
void gpu_members_clear(struct gpu_join *join);

// gpu_totals.c
void gpu_totals_add(struct gpu_join *join, const struct gpu_readings *gpu, struct stretch range);
