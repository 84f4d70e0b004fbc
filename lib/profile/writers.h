// The writers behind output.h. Use them through it.
#pragma once

#include "profile/output.h"

typedef bool output_writer(const struct profile *profile, const struct output_options *options,
			   struct buf *out, struct error *err);

output_writer folded_write, top_write, top_write_json, pprof_write, otlp_write, speedscope_write,
	svg_write, html_write;

// Fails if `bytes` is past OUTPUT_MAX_BYTES.
bool output_check_size(size_t bytes, struct error *err);
