// Kubernetes' pods, as the paths of cgroups tell of them.
#pragma once

#include <stdbool.h>

#define POD_UID_BYTES 37 // With the NUL.

// Finds the UID in ".../podUID/..." or "...-podU_ID.slice...", and writes it with dashes. Of nested
// pods it takes the innermost. `cgroup` may be NULL.
bool pod_uid_of(const char *cgroup, char uid[POD_UID_BYTES]);
