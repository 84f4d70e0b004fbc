// Stands for libcuda.so.1 under tools/bench/cuda_load.py: every call succeeds, and the allocation
// appears on GPU 0 of the NVML double, whose folder is $NVML_STATE.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SUCCEEDS(name)               \
	int name(void);              \
	int name(void)               \
	{                            \
		return usleep(1000); \
	}

SUCCEEDS(cuInit)
SUCCEEDS(cuDeviceGet)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuLaunchKernel)
SUCCEEDS(cuCtxSynchronize)

int cuMemAlloc_v2(void *address, size_t size);

int cuMemAlloc_v2(void *address, size_t size)
{
	(void)address;
	char path[4096];
	snprintf(path, sizeof(path), "%s/0.compute", getenv("NVML_STATE") ?: "");
	FILE *file = fopen(path, "w");
	if (!file)
		return 1;
	fprintf(file, "%d %zu", getpid(), size);
	return fclose(file);
}
