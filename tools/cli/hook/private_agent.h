// The agent that the hook starts where none is running. A user's overlapping spans share one. A
// keeper process ends it, and removes its folder, when the last span has left or run out of time.
// A `key` is a file name.
#pragma once

#include <stdint.h>

#include "base/error.h"

// Holds the agent for at most `limit` nanoseconds, starting it if need be. Returns its socket once
// it is recording, which the caller frees, or NULL with *err set. Call it before any thread starts.
char *private_agent_join(const char *key, int64_t limit, struct error *err);

// The socket, which the caller frees, if this key holds the agent. Otherwise NULL.
char *private_agent_find(const char *key);

// If no other key holds the agent, it returns once the agent and its folder are gone.
void private_agent_leave(const char *key);
