// Where a command's data goes: the file of -o, or standard output.
#pragma once

#include "base/buf.h"

// A NULL path, or "-", is standard output.
bool destination_is_terminal(const char *path);

// Whether a write looks possible. It changes nothing.
bool destination_check(const char *path, struct error *err);

// A file is replaced whole or not at all; a pipe or a device is written to. A reader that has gone
// away is no error.
bool destination_write(const char *path, const struct buf *data, struct error *err);
