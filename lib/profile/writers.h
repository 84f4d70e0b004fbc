// The writers behind output.h. Use them through it.
#pragma once

#include "profile/output.h"

typedef bool output_writer(const struct profile *profile, const struct output_options *options,
			   struct buf *out, struct error *err);

output_writer folded_write, top_write;

// Fails if `bytes` is past OUTPUT_MAX_BYTES.
bool output_check_size(size_t bytes, struct error *err);

// Appends what a profile is of, such as "cpu-clock on web1, 2026-01-02T03:04:05.678Z for 10s".
void output_append_subject(const struct profile *profile, const char *event, struct buf *out);
