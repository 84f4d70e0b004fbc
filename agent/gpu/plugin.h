// Plug-ins' files. Their code runs with the agent's privileges.
#pragma once

#include "base/error.h"
#include "include/perfsnap/plugin.h"

// Whether only root, the agent's user and the owner of the agent's program can change what the
// absolute path leads to. That takes in every folder and link on the way.
bool gpu_plugin_check(const char *path, struct error *err);

// For children only. Checks the file and loads it, for good. NULL means *err is set.
const struct perfsnap_source *gpu_plugin_load(const char *path, struct error *err);
