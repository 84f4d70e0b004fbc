// The writers behind diff_format_named().
#pragma once

#include "base/units.h"
#include "profile/diff/state.h"

typedef void diff_writer(const struct diff *diff, size_t limit, struct buf *out);

diff_writer diff_write_json, diff_write_top, diff_write_folded, diff_write_svg, diff_write_html;

extern const char *const diff_noise_names[];

const char *diff_per(const struct diff *diff); // "work", "run" or "second".
size_t diff_rows(const struct diff *diff); // How many of the ranked functions to write.

// For people: "1.25" of cores, or "40ms"; and "+15.0%", or "new".
struct units_text diff_amount_text(const struct diff *diff, double amount);
struct units_text diff_change_text(const struct diff *diff, const double *weights);
// Appends a line such as "cpu-clock, per run: 1.2s before, 1.3s after (+8.3% ±4.0%): same".
void diff_append_summary(const struct diff *diff, struct buf *out);

// The nodes from below the root down to this one, and then 0. The caller frees it.
NEVER_NULL uint32_t *diff_path(const struct diff *diff, uint32_t node);
