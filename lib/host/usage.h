// What this process and its children cost.
#pragma once

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

struct usage {
	int64_t cpu; // Nanoseconds, user and system.
	int64_t resident, private_bytes; // The second leaves out mapped files.
};

struct usage usage_of(pid_t pid); // Zeros if it is gone.

int64_t usage_cpu_time(const struct rusage *used);

// All children together. The CPU time includes that of those which have ended.
struct usage usage_of_children(void);
