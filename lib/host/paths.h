// Where the agent's things are, unless flags say otherwise. The caller frees each result.
#pragma once

#include <stdint.h>

#include "base/mem.h"

#define PATHS_SYSTEM_SOCKET "/run/perfsnap/agent.sock" // That of root's agent.

// /var/lib/perfsnap/agent for root, and otherwise under the user's XDG state folder.
NEVER_NULL char *paths_state_dir(void);

// The socket of an agent with this --state-dir, or with none (NULL).
NEVER_NULL char *paths_socket(const char *state_dir);

// A writable, memory-backed folder with room for recordings, or NULL if there is none.
char *paths_memory_dir(void);
// Bytes free under the path, or -1.
int64_t paths_free_bytes(const char *path);

// The absolute path of a program, found on the PATH if the name is bare; or NULL.
char *paths_program(const char *name);

// The absolute path of perf: `given`, or if that is NULL or a bare name, found on the PATH. NULL
// means *err is set, and gives the remedy.
char *paths_perf(const char *given, struct error *err);
