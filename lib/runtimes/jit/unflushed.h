// What a process has written to a file through glibc's stdio, and has not yet flushed. V8 never
// flushes its jitdump, so the code that it compiled last, often the hottest, is described only
// there.
#pragma once

#include "base/buf.h"

#define UNFLUSHED_MAX (64 * KIB)

// `streams` is the address of the process's _IO_list_all, and `size` the file's, as it was before
// this call. Appends the bytes that will follow those, or nothing. It may block.
void unflushed_read(int32_t pid, uint64_t streams, int file, uint64_t size, struct buf *out);
