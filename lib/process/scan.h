// Reads processes from /proc, and enters what was read into a table. The two are apart so that the
// reading can be saved, and so that it takes effect at its own time among the records.
#pragma once

#include "context.pb-c.h"
#include "process/table.h"

#define SCAN_MAX_MAPS_BYTES (64 * MIB) // Of one process's /proc/PID/maps.

typedef Perfsnap__Context__Process process_reading;

// What *out points to lies in the arena. False if there is no such process.
bool scan_process(int32_t pid, struct arena *arena, process_reading *out);

// Calls `visit` with each process, which lasts for the call.
void scan_all(void (*visit)(void *context, const process_reading *reading), void *context);

// Replaces what the table has for the process, but keeps what is known of unchanged mappings.
void scan_apply(const process_reading *reading, struct table *table, struct modules *modules);

// Takes a line of /proc/PID/maps, into which claim->path then points. It sets no binding.
bool scan_parse_mapping(char *line, struct mapping *mapping, struct file_claim *claim);
