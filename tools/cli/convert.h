// The work of `perfsnap convert`, for other commands that read files.
#pragma once

#include "fold/fold.h"
#include "tools/cli/flags.h"

// Merges the operands through the resolved flags, and writes the output. A failure has been logged.
bool convert_inputs(struct flags *flags, const struct options *options,
		    const struct fold_options *fold);
