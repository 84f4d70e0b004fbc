// Listing a folder and counting its space, for the spool and for --output.
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

// Calls `visit` for each entry but "." and "..", without following links. It may delete the entry.
bool folder_each(int dir, void (*visit)(void *context, const char *name, const struct stat *status),
		 void *context, struct error *err);

// What a file counts against a cap: whole blocks of 4 KiB, and at least one.
static inline uint64_t folder_space(uint64_t bytes)
{
	return bytes ? (bytes + 4095) / 4096 * 4096 : 4096;
}
