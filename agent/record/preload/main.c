// A library that the agent preloads into perf, to which it shows an empty /proc/kallsyms.
//
// Many versions of perf parse that file again at every rotation, which costs some 55 ms of CPU, for
// records that the agent does not use. Where the library cannot be loaded, perf works without it.
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/fcntl.h> // The C library's would declare, and rename, the functions below.

#define TMPFILE_BITS (O_TMPFILE & ~O_DIRECTORY)

int open(const char *path, int flags, ...);

int open(const char *path, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	unsigned mode = flags & (O_CREAT | TMPFILE_BITS) ? va_arg(rest, unsigned) : 0;
	va_end(rest);
	if (strcmp(path, "/proc/kallsyms") == 0)
		path = "/dev/null";
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));
