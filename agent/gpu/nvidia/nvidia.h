// What the parts of the NVIDIA source share.
#pragma once

#include "agent/gpu/nvidia/library.h"
#include "agent/gpu/sources.h"
#include "base/vec.h"

#define NVIDIA_MAX_PARTS 8 // MIG devices of one GPU. The hardware has up to 7.
#define NVIDIA_MAX_PROCESSES 1024 // Of one GPU.

// A MIG device. Those of one GPU instance share its memory and its counters.
struct nvidia_part {
	struct nv_device *handle;
	uint32_t instance;
	bool first_of_instance;
	char label[12]; // The instance, as text.
};

struct nvidia_parts {
	bool mig; // Without it there are none.
	uint32_t count;
	struct nvidia_part items[NVIDIA_MAX_PARTS];
};

struct nvidia_holder {
	uint32_t pid;
	uint64_t bytes;
};

// Two samples of the counters of a GPU or an instance, which change places at each reading.
struct nvidia_gpm {
	struct nv_gpm_sample *earlier, *later;
	bool primed; // `earlier` is filled, and is of this instance.
	uint32_t instance;
};

struct nvidia_gpu {
	struct nv_device *handle;
	uint32_t number; // The host's.
	struct nvidia_parts parts; // As of this round.

	VEC(struct nvidia_holder) holders; // As of this round.
	int64_t use_asked_at; // 0 before the first time.
	uint64_t newest_sample;

	bool has_gpm;
	int64_t gpm_asked_at;
	struct nvidia_gpm gpm[NVIDIA_MAX_PARTS]; // By part. The first serves a GPU without MIG.
};

struct nvidia {
	struct perfsnap_host *host;
	struct nvml nvml;
	bool own_pid_namespace; // Not the host's.
	uint32_t gpu_count;
	struct nvidia_gpu gpus[PERFSNAP_MAX_DEVICES];
};

static inline void nvidia_emit(const struct nvidia *nvidia, const struct nvidia_gpu *gpu,
			       enum gpu_metric_id metric, const char *key, const char *text,
			       double value)
{
	nvidia->host->emit(nvidia->host, gpu->number, &gpu_metrics[metric],
			   (const char *[]){ key, text, NULL }, value);
}

// Probes. The first of a round, nvidia_read_mig(), renews gpu->parts for the others.
int32_t nvidia_read_mig(struct nvidia *nvidia, struct nvidia_gpu *gpu);
int32_t nvidia_read_holders(struct nvidia *nvidia, struct nvidia_gpu *gpu);
int32_t nvidia_read_holders_use(struct nvidia *nvidia, struct nvidia_gpu *gpu);
int32_t nvidia_read_gpm(struct nvidia *nvidia, struct nvidia_gpu *gpu);

void nvidia_free_gpm(struct nvidia *nvidia, struct nvidia_gpu *gpu);
