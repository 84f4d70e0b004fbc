// Takes out of a function's name whatever differs from one build or run to the next.
#pragma once

#include "base/buf.h"

#define DIFF_NAME_RULES 12

// All zeros is ready for use.
struct diff_names {
	struct pcre2_real_code_8 *patterns[DIFF_NAME_RULES];
	struct pcre2_real_match_context_8 *limits;
	struct buf text, scratch;
};

void diff_names_deinit(struct diff_names *names);

// The result lasts until the next call.
const char *diff_names_stem(struct diff_names *names, const char *name);
