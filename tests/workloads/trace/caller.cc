// Calls GPU APIs as it is told, a line at a time, and answers each with the nanoseconds it took:
//
//   load PATH                     makes that library the current one
//   first|second FUNCTION COUNT   calls it, from the function of that name
//   threads FUNCTION COUNT        the same in each of four threads
//   rename FUNCTION COUNT NAME    and then at once takes that name
//   pass FUNCTION COUNT NUMBER    with that as its first argument
//   catch FUNCTION COUNT          and expects each call to throw
//   launch FUNCTION COUNT KERNEL  with the handle of a kernel: see handle_of()
//
// Other arguments point at zeros, which the real libraries take for a harmless request.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/prctl.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#define KEPT __attribute__((noinline))

using api = int (*)(const void *, const void *, const void *, const void *, const void *,
		    const void *, const void *, const void *, const void *, const void *,
		    const void *);

static void *library;
static api function;
static long count;
static thread_local uint64_t scratch[512];
static volatile int sink;

static api find(const char *name)
{
	void *found = dlsym(library, name);
	if (!found)
		exit(2);
	return reinterpret_cast<api>(found);
}

// A macro, as even an inlined function would be a frame.
#define CALL(callee, a, b, c, d) \
	(sink = (callee)(a, b, c, d, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr))
#define CALL_WITH(argument) CALL(function, argument, nullptr, nullptr, nullptr)

KEPT static void first()
{
	for (long i = 0; i < count; i++)
		CALL_WITH(scratch);
}

KEPT static void second()
{
	for (long i = count; i > 0; i--)
		CALL_WITH(scratch + 1);
}

KEPT static void pass(const void *argument)
{
	for (long i = 0; i < count; i++)
		CALL_WITH(argument);
}

static void *in_thread(void *)
{
	first();
	return scratch;
}

KEPT static void threads()
{
	pthread_t all[4];
	for (pthread_t &thread : all)
		pthread_create(&thread, nullptr, in_thread, nullptr);
	for (pthread_t &thread : all)
		pthread_join(thread, nullptr);
}

KEPT static void catches()
{
	for (long i = 0; i < count; i++) {
		try {
			CALL_WITH(scratch);
			exit(3);
		} catch (int) {
			continue;
		}
	}
}

// What nvcc and clang leave on the host for a kernel.
namespace kernels
{
KEPT void scale(float *data)
{
	*data *= 2;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
template <typename T> KEPT void __device_stub__reduce(T *data)
{
	*data += 1;
}
} // namespace kernels

static const void *handle_of(const char *kernel)
{
	static void (*const clang_handle)(float *) = kernels::__device_stub__reduce<float>;
	if (strcmp(kernel, "nvcc") == 0)
		return reinterpret_cast<const void *>(kernels::scale);
	if (strcmp(kernel, "clang") == 0)
		return &clang_handle;
	if (strcmp(kernel, "unknown") == 0)
		return scratch;
	static char registered[64];
	void *handle = nullptr;
	if (strcmp(kernel, "registered") == 0) {
		const char *name = "_Z6matmulIdEvPT_";
		CALL(find("__cudaRegisterFunction"), scratch, registered, name, name);
		return registered;
	}
	char name[256]; // Gone by the launch.
	snprintf(name, sizeof(name), "%s", kernel);
	CALL(find("cuModuleGetFunction"), &handle, scratch, name, nullptr);
	explicit_bzero(name, sizeof(name));
	return handle;
}

static long now()
{
	timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

KEPT static void obey(const char *verb, const char *argument)
{
	if (strcmp(verb, "first") == 0 || strcmp(verb, "rename") == 0)
		first();
	else if (strcmp(verb, "second") == 0)
		second();
	else if (strcmp(verb, "threads") == 0)
		threads();
	else if (strcmp(verb, "catch") == 0)
		catches();
	else if (strcmp(verb, "launch") == 0)
		pass(handle_of(argument));
	else // NOLINTNEXTLINE(performance-no-int-to-ptr)
		pass(reinterpret_cast<const void *>(strtoul(argument, nullptr, 10)));
	if (strcmp(verb, "rename") == 0)
		prctl(PR_SET_NAME, argument);
	sink = 0; // So that none of those is a tail call.
}

int main()
{
	for (char line[4400]; fgets(line, sizeof(line), stdin);) {
		char verb[16] = "", name[4096] = "", number[24] = "", argument[256] = "";
		sscanf(line, "%15s %4095s %23s %255s", verb, name, number, argument);
		count = strtol(number, nullptr, 10);
		long began = now();
		if (strcmp(verb, "load") != 0) {
			function = find(name);
			obey(verb, argument);
		} else if (!(library = dlopen(name, RTLD_NOW))) {
			fprintf(stderr, "%s\n", dlerror());
			return 1;
		}
		printf("%ld\n", now() - began);
		fflush(stdout);
	}
	return 0;
}
