// A double of libcuda.so.1, for what no real library does without a GPU: calls that succeed, take
// a known time, nest, throw, or leave by each kind of tail call. Build it with -O2.
#include <unistd.h>

#include <cstdint>

#define KEPT __attribute__((noinline))

static volatile int sink;

KEPT static int rest(uintptr_t milliseconds)
{
	sink = usleep(milliseconds * 1000);
	return 0;
}

KEPT static int rest_by_table(uintptr_t milliseconds)
{
	sink = usleep(milliseconds * 1000 + 1);
	return 0;
}

static int (*volatile dispatch)(uintptr_t) = rest_by_table;

extern "C" {

int cuDriverGetVersion()
{
	return 0;
}

int cuCtxSynchronize(uintptr_t milliseconds)
{
	return rest(milliseconds);
}

int cuStreamSynchronize(uintptr_t milliseconds)
{
	return dispatch(milliseconds);
}

int cuEventSynchronize(uintptr_t milliseconds)
{
	return cuCtxSynchronize(milliseconds); // Through the PLT.
}

int cuMemcpy(uintptr_t milliseconds)
{
	sink = cuCtxSynchronize(milliseconds);
	return rest(milliseconds);
}

int cuMemFree()
{
	throw 1;
}

// Every module's function gets the same handle, as when one is unloaded and another loaded.
int cuModuleGetFunction(const void **handle)
{
	static uint64_t function;
	*handle = &function;
	return 0;
}

int cuLaunchKernel()
{
	return sink = 0;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void __cudaRegisterFunction()
{
	sink = 1;
}

int cudaLaunchKernel()
{
	sink = 2;
	return 0;
}
}
