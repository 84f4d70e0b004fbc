// The start of a .snap file: a zstd skippable frame, which `zstd -d` passes over, holding a
// signature and the version as a little-endian u32.
#pragma once

#define SNAPSHOT_SIGNATURE "\x50\x2a\x4d\x18\x0c\0\0\0perfsnap"
#define SNAPSHOT_SIGNATURE_BYTES 16
#define SNAPSHOT_HEADER_BYTES 20
