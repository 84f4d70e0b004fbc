// Which CPUs are online. Their numbers may have gaps.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

#define CPUS_MAX 16384

struct cpu {
	unsigned number;
	uint64_t incarnation; // Changes each time that it comes online; 0 if that cannot be told.
};

typedef VEC(struct cpu) cpu_list; // By number.

// Replaces the list by the kernel's form of one, "0-3,8". False if it is malformed or empty.
bool cpus_parse(const char *text, cpu_list *cpus);
// Replaces the list by those online now. It is never left empty.
void cpus_read(cpu_list *cpus);
// Whether `now` has a CPU that came online since `before` was read.
bool cpus_gained(const cpu_list *before, const cpu_list *now);

// Nanoseconds that all CPUs together have spent in tasks since boot; 0 if unknown.
int64_t cpus_busy_time(void);
