// The VIEW and OUTPUT groups of flags, which mean the same in every command.
//
//	SCOPED(flags_deinit) struct flags flags;
//	flags_init(&flags);
//	... options_parse() with flags.view_table and flags.output_table among its tables ...
//	if (!flags_resolve(&flags))
//		return EXIT_USAGE;
//	... merge through flags.view ...
//	return flags_write(&flags, profile) ? EXIT_SUCCESS : EXIT_FAILURE;
#pragma once

#include "base/options.h"
#include "base/units.h"
#include "profile/output.h"
#include "profile/view.h"

struct flags {
	struct option_spec view_table[10], output_table[8];
	const struct option_spec
		*wait_table; // The end of view_table, for `record`: --event and on.

	// As typed, or NULL. What is set before options_parse() is the default.
	const char *since, *until, *select, *format_name, *path, *min_wait, *while_waiting_in;
	const char *gpu, *gpu_threshold;
	int64_t rows;
	struct output_options output;
	bool all_notices; // Report each notice, and not only the first few.
	struct units_text usual_since;

	// Set by flags_resolve().
	struct view view;
	struct selector *selector;
	char *agent_select; // As much of the selector as an agent may apply, or NULL.
	const struct output_format *format;
};

void flags_init(struct flags *flags); // The tables point into *flags, which must then stay put.
void flags_deinit(struct flags *flags);

// Without --since, the range gets this length, so that --until alone works however far back it
// lies.
void flags_default_since(struct flags *flags, int64_t length);

// False is a usage error, which has been logged.
bool flags_take_selector(struct flags *flags, const struct options *options); // From the operand.
bool flags_resolve(struct flags *flags);

// Finds a mistyped -o before work that cannot be repeated. A failure has been logged.
bool flags_check_destination(const struct flags *flags);

// Whether the view can leave anything out.
bool flags_filter(const struct flags *flags);

// Whether a profile for flags_emit() must have its samples' times.
bool flags_need_times(const struct flags *flags);

// As flags_write(), for a profile that has yet to go through --min-wait, --while-waiting-in and
// --gpu.
bool flags_emit(const struct flags *flags, const struct profile *profile);

// Writes a profile that has been through the view, and tells standard error what its reader should
// know: notices, losses, the event chosen, or that there are no samples. A failure has been logged.
bool flags_write(const struct flags *flags, const struct profile *profile);
