#include "host/cpus.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define CPU_FOLDER "/sys/devices/system/cpu"

bool cpus_parse(const char *text, cpu_list *cpus)
{
	cpus->count = 0;
	for (char *end; isdigit((unsigned char)*text); text = end + 1) {
		unsigned long first = strtoul(text, &end, 10), last = first;
		if (*end == '-' && isdigit((unsigned char)end[1]))
			last = strtoul(end + 1, &end, 10);
		if (last < first || last >= CPUS_MAX ||
		    (cpus->count && first <= cpus->items[cpus->count - 1].number))
			return false;
		while (first <= last)
			vec_push(cpus, (struct cpu){ (unsigned)first++ });
		if (*end != ',')
			return !*end || *end == '\n';
	}
	return false;
}

void cpus_read(cpu_list *cpus)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (!file_read(AT_FDCWD, CPU_FOLDER "/online", 128 * KIB, &text, &(struct error){ 0 }) ||
	    !cpus_parse(buf_text(&text), cpus)) {
		cpus->count = 0;
		for (long n = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), i = 0; i < n; i++)
			vec_push(cpus, (struct cpu){ (unsigned)i });
	}
	// The kernel makes this folder anew whenever a CPU comes online, so its inode number shows
	// even a CPU that left and came back between two looks.
	vec_each(cpu, cpus) {
		char path[80];
		struct stat status;
		snprintf(path, sizeof(path), CPU_FOLDER "/cpu%u/topology", cpu->number);
		cpu->incarnation = stat(path, &status) == 0 ? status.st_ino : 0;
	}
}

bool cpus_gained(const cpu_list *before, const cpu_list *now)
{
	size_t at = 0;
	vec_each(cpu, now) {
		while (at < before->count && before->items[at].number < cpu->number)
			at++;
		if (at == before->count || before->items[at].number != cpu->number ||
		    (cpu->incarnation && cpu->incarnation != before->items[at].incarnation))
			return true;
	}
	return false;
}

int64_t cpus_busy_time(void)
{
	char line[256] = { 0 };
	SCOPED(fd_release) int fd = open("/proc/stat", O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, line, sizeof(line) - 1) < 0 || !text_starts_with(line, "cpu "))
		return 0;
	// Only differences are used, so the sum may wrap.
	uint64_t ticks = 0;
	char *at = line + 4;
	for (int column = 0; column < 3; column++) // user, nice, system
		ticks += strtoull(at, &at, 10);
	return (int64_t)(ticks * (uint64_t)(SECOND / sysconf(_SC_CLK_TCK)) & INT64_MAX);
}
