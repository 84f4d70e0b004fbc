// Debug files from the servers in DEBUGINFOD_URLS, through libdebuginfod, loaded only if needed.
#pragma once

#include "base/mem.h"
#include "symbols/binary.h"

#define DEBUGINFOD_CHILD_ROLE "debuginfod"

// These bind fetching in the background. The library's own variables bind the other kind.
#define DEBUGINFOD_MAX_WAITING 256
#define DEBUGINFOD_MAX_CACHE_BYTES (2 * GIB)
#define DEBUGINFOD_MAX_SECONDS 600 // For one file.

struct debuginfod;

// NULL if no server is configured. With a `cache` folder, files are fetched into it in the
// background, by CHILD_SELF in the role above, whose main() must call debuginfod_child_main().
// Without one, debuginfod_find() waits for them.
struct debuginfod *debuginfod_create(const char *cache);
void debuginfod_destroy(struct debuginfod *fetcher); // Accepts NULL.
int debuginfod_child_main(void);

// The path of the debug file, or else of the executable, for the caller to free. NULL if it is not
// here; in the background, it is then asked for. Accepts a NULL fetcher.
char *debuginfod_find(struct debuginfod *fetcher, const struct build_id *id, bool executable);

// Moves the background work on. True if files may have arrived. Accepts NULL.
bool debuginfod_poll(struct debuginfod *fetcher);
