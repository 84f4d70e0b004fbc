// The two ways in which `perfsnap diff` gets its answer. Each returns 0 with `out` and `verdict`
// set, or else an exit status, having logged why.
#pragma once

#include "profile/diff.h"
#include "tools/cli/source.h"

struct diff_job {
	struct flags flags;
	struct diff_settings settings;
	struct diff_options options;
	const struct diff_format *format;
	text_list sides[DIFF_SIDES]; // Their operands.
	struct buf out;
	enum diff_verdict verdict;
};

int diff_files(struct diff_job *job);
int diff_remote(struct diff_job *job, struct source *source);
