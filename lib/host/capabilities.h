// This process's capabilities, as sets of bits.
#pragma once

#include <linux/capability.h>
#include <stdint.h>

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

// The effective ones. There are none in a user namespace, whose capabilities perf events ignore.
uint64_t capabilities_held(void);

// Lets the next exec keep those of `wanted` that this process has, even if it is not root.
// Async-signal-safe.
void capabilities_pass_on(uint64_t wanted);
