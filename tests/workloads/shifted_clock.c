// Preloaded, it moves one process's wall clock by the nanoseconds in the file $CLOCK_SHIFT_FILE.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long long read_shift(void)
{
	const char *path = getenv("CLOCK_SHIFT_FILE");
	char text[32] = { 0 };
	long fd = path ? syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC) : -1;
	if (fd >= 0) {
		syscall(SYS_read, fd, text, sizeof(text) - 1);
		syscall(SYS_close, fd);
	}
	return strtoll(text, NULL, 10);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's are reserved.
int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = (int)syscall(SYS_clock_gettime, clock, now);
	if (result == 0 && clock == CLOCK_REALTIME) {
		long long shifted = now->tv_sec * 1000000000LL + now->tv_nsec + read_shift();
		*now = (struct timespec){ shifted / 1000000000, shifted % 1000000000 };
	}
	return result;
}
