// Preloaded into the agent, it lets BPF load but keeps it off perf's events.
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, ...)
{
	if (request == PERF_EVENT_IOC_SET_BPF) {
		errno = EPERM;
		return -1;
	}
	va_list rest;
	va_start(rest, request);
	void *argument = va_arg(rest, void *);
	va_end(rest);
	return (int)syscall(SYS_ioctl, fd, request, argument);
}
