#include "agent/gpu/drm/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/mem.h"

void descriptors_visit(uint32_t pid, void (*visit)(void *data, int fd, const char *target),
		       void *data)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/fd", pid);
	DIR *folder = opendir(path);
	if (!folder)
		return;
	struct dirent *entry;
	for (int seen = 0; seen < DESCRIPTORS_MAX && (entry = readdir(folder));) {
		if (*entry->d_name == '.')
			continue;
		seen++;
		char target[64];
		ssize_t size = readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1);
		if (size <= 0)
			continue;
		target[size] = 0;
		visit(data, (int)strtol(entry->d_name, NULL, 10), target);
	}
	closedir(folder);
}
