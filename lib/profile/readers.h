// The readers behind input.h. Use them through it. Each fills an empty profile, and fails with
// ENOMSG if the bytes are not of its format at all.
#pragma once

#include "profile/profile.h"

#define FOLDED_MAX_LINE (16 * MIB)
#define FOLDED_FREQUENCY "frequency" // An attribute, in Hz, where the text's header gives it.
#define READER_MAX_TOTAL (INT64_C(1) << 62) // Of all weights, or all counts, whatever their signs.

bool pprof_read(const uint8_t *data, size_t size, size_t memory, struct profile *profile,
		struct error *err);

// `text` has \n line ends. After a failure with EBADMSG, the profile holds the good lines.
bool folded_read(const char *text, size_t memory, struct profile *profile, struct error *err);

// The stack of `count` frames, outermost first. One deeper than PROFILE_MAX_DEPTH loses the frames
// next to its root, and is marked and counted.
uint32_t reader_stack(struct profile *profile, const uint32_t *frames, size_t count,
		      uint64_t samples);

// A frame by its name in folded text, where a suffix marks the kernel's.
uint32_t reader_named_frame(struct profile *profile, const char *name, size_t length);

// The string, or 0 if it is what outputs put for a process with no name.
uint32_t reader_process_name(const struct profile *profile, uint32_t name);

// Fails if the profile has outgrown `memory`.
bool reader_check_memory(const struct profile *profile, size_t memory, struct error *err);
