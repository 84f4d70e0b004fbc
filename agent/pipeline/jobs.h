// Finds the processes of the jobs that hold GPUs.
#pragma once

#include "agent/gpu/gpu.h"

#define JOBS_MAX_PROCESSES 8192

// Replaces `out` by the holders, the other processes of their pods, and the descendants of both.
// Init is left out. It reads /proc, so it may block.
void jobs_list(const gpu_pid_list *holders, gpu_pid_list *out);
