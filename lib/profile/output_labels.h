// Which labels an output shows, so that a collector can add up the rest beforehand.
#pragma once

#include "profile/output.h"

// Their names with commas between, never empty; or NULL if it needs all.
static inline const char *output_labels_needed(const struct output_format *format,
					       const struct output_options *options)
{
	// Waits that began before a range are counted only by reading them one by one.
	bool counts_waits =
		options->event && options->value && strcmp(options->value, "samples") == 0;
	if (format->every_event || format->shows_times || counts_waits)
		return NULL;
	return options->group_by && *options->group_by ? options->group_by : "process";
}
