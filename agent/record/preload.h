// The library of preload/main.c, which is built into the agent.
#pragma once

// A sealed file in memory that holds it, or -1. The caller closes it.
int preload_open(void);
