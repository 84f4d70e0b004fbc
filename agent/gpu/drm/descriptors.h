// What another process has open.
#pragma once

#include <stdint.h>

#define DESCRIPTORS_MAX 4096 // The lowest of one process. Devices are usually opened early.

// Calls `visit` with the start of each descriptor's link. It touches none of the files themselves,
// so a hung mount cannot block it.
void descriptors_visit(uint32_t pid, void (*visit)(void *data, int fd, const char *target),
		       void *data);
