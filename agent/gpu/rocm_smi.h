// ROCm SMI 5, 6 or 7, loaded at run time. Any call may abort or hang, so this is for children only.
#pragma once

#include "agent/gpu/amd_probes.h"
#include "base/error.h"

struct rocm_smi;

// Searches for the library if path is "". The error's code is ENOENT if none could be loaded.
// `restarted` is PERFSNAP_HOST_RESTARTED.
struct rocm_smi *rocm_smi_create(const char *path, bool restarted, struct error *err);
void rocm_smi_destroy(struct rocm_smi *smi); // Accepts NULL.
const char *rocm_smi_path(const struct rocm_smi *smi);

// The library's number for the GPU at a PCI address ("0000:c1:00.0"), or -1 if it missed that one.
int rocm_smi_find(const struct rocm_smi *smi, const char *address);

// `folder` is a descriptor of the GPU's in /sys. `answers` must start as zeros.
int32_t rocm_smi_read(const struct rocm_smi *smi, uint32_t device, int folder, enum amd_probe probe,
		      double answers[2]);
