#include "host/usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/mem.h"

struct usage usage_of(pid_t pid)
{
	struct usage usage = { 0 };
	clockid_t clock;
	if (pid <= 0 || clock_getcpuclockid(pid, &clock) != 0)
		return usage;
	usage.cpu = clock_read(clock);
	char path[40], text[160] = { 0 }, *at = text;
	snprintf(path, sizeof(path), "/proc/%d/statm", pid);
	SCOPED(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		return usage;
	int64_t bytes[3]; // size, resident, shared
	for (size_t i = 0; i < ARRAY_SIZE(bytes); i++)
		bytes[i] = strtoll(at, &at, 10) * sysconf(_SC_PAGESIZE);
	usage.resident = bytes[1];
	usage.private_bytes = bytes[1] - bytes[2];
	return usage;
}

int64_t usage_cpu_time(const struct rusage *used)
{
	return (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * SECOND +
	       (used->ru_utime.tv_usec + used->ru_stime.tv_usec) * MICROSECOND;
}

struct usage usage_of_children(void)
{
	struct rusage ended = { 0 };
	getrusage(RUSAGE_CHILDREN, &ended);
	struct usage sum = { .cpu = usage_cpu_time(&ended) };
	// Not every kernel lists children in /proc, but waitid() cheaply tells which pids are.
	DIR *proc = opendir("/proc");
	if (!proc)
		return sum;
	for (const struct dirent *entry; (entry = readdir(proc));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		siginfo_t info;
		if (pid <= 0 || waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
			continue;
		struct usage one = usage_of(pid);
		sum.cpu += one.cpu;
		sum.resident += one.resident;
		sum.private_bytes += one.private_bytes;
	}
	closedir(proc);
	return sum;
}
