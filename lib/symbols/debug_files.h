// Where separate debug files are looked for.
#pragma once

#include "symbols/module.h"

// For a module that has just been opened: searches the host's own folders, and then debuginfod.
void debug_files_from_host(struct module *module, struct workshop *shop);

// Whether debuginfod now has its debug file, or a dwz file that it lacked.
bool debug_files_have_arrived(const struct module *module, struct workshop *shop);

// Searches the root of a thread. What is found there must name no other root's frames, so it goes
// into a new module, which is returned. NULL if there is nothing.
struct module *debug_files_from_root(struct module *base, struct workshop *shop, int32_t tid,
				     uint64_t root_key);
