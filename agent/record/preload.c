#include "agent/record/preload.h"

#include <sys/mman.h>

#include "base/file.h"

// The path is from the project's root, where make runs.
__asm__(".pushsection .rodata\n"
	"preload_start: .incbin \"build/gen/perf-preload.so\"\n"
	"preload_end:\n"
	".popsection");
extern const char preload_start[] __attribute__((visibility("hidden")));
extern const char preload_end[] __attribute__((visibility("hidden")));

int preload_open(void)
{
	SCOPED(fd_release)
	int fd = memfd_create("perfsnap-preload", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	size_t size = (uintptr_t)preload_end - (uintptr_t)preload_start;
	if (fd < 0 || !file_write_fd(fd, preload_start, size, &(struct error){ 0 }) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
		return -1;
	return fd_take(&fd);
}
