// A library that the agent preloads into perf, for what perf has no flags for. Where it cannot be
// loaded, perf works without it.
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/fcntl.h> // The C library's would declare, and rename, the functions below.

#include "base/resident.h"

#define TMPFILE_BITS (O_TMPFILE & ~O_DIRECTORY)

int open(const char *path, int flags, ...);

// Many versions of perf parse /proc/kallsyms again at every rotation, which costs some 55 ms of
// CPU, for records that the agent does not use. So it is shown an empty one.
int open(const char *path, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	unsigned mode = flags & (O_CREAT | TMPFILE_BITS) ? va_arg(rest, unsigned) : 0;
	va_end(rest);
	if (strcmp(path, "/proc/kallsyms") == 0) {
		static unsigned long calls;
		resident_trim_seldom(&calls);
		path = "/dev/null";
	}
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

// When perf copies stacks, it turns off the kernel's walk by frame pointers. But only that walk can
// go on beyond the copy, or from the thread's stack to a goroutine's.
long syscall(long sysno, ...)
{
	static long (*real)(long sysno, ...);
	if (!real)
		real = dlsym(RTLD_NEXT, "syscall");
	void *words[6];
	va_list rest;
	va_start(rest, sysno);
	for (size_t i = 0; i < 6; i++)
		words[i] = va_arg(rest, void *);
	va_end(rest);
	struct perf_event_attr *attr = sysno == SYS_perf_event_open ? words[0] : NULL;
	if (attr && (attr->sample_type & PERF_SAMPLE_STACK_USER))
		attr->exclude_callchain_user = 0;
	return real(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}
