// Preloaded into perf, it leaks 1 MiB at each rotation.
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

int rename(const char *old, const char *new)
{
	if (mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
		 -1, 0) == MAP_FAILED)
		return -1;
	return renameat(AT_FDCWD, old, AT_FDCWD, new);
}
