// The bytes of a spool file: a checked header, and then a request's body. See docs/delivery.md.
#pragma once

#include "base/buf.h"

#define ENVELOPE_VERSION 1
#define ENVELOPE_HEADER_BYTES 32
#define ENVELOPE_MAX_BODY (64 * MIB)

// Appends a whole file. `time` is when its snapshot starts, in Unix nanoseconds.
void envelope_seal(struct buf *out, const uint8_t *body, size_t size, int64_t time);

// Whether the file is sound; its body then starts at ENVELOPE_HEADER_BYTES. err->code is ENOTSUP
// for a sound file of a later version, and otherwise EBADMSG.
bool envelope_check(const uint8_t *file, size_t size, struct error *err);
int64_t envelope_time(const uint8_t *file); // Of a sound file.
