// Flags, PERFSNAP_* variables and config files, from one table.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/log.h"
#include "base/vec.h"

#define EXIT_USAGE 2
#define OPTIONS_MAX_CONFIG_BYTES MIB

typedef VEC(const char *) text_list;

enum option_type {
	OPTION_SWITCH, // bool; takes no value, or =true, =false and the like
	OPTION_TEXT, // const char *
	OPTION_LIST, // text_list; repeatable, and a variable gives one item a line
	OPTION_INTEGER, // int64_t
	OPTION_DURATION, // int64_t nanoseconds
	OPTION_SIZE, // int64_t bytes
	OPTION_REAL, // double
	OPTION_CHOICE, // int or an enum: the position in `choices`
};

// A table of these ends with a NULL name. What *value holds beforehand is the default.
struct option_spec {
	const char *name; // Without the dashes.
	enum option_type type;
	void *value;
	const char *placeholder; // In --help. A text that is a DIR, FILE or PATH may start "~/".
	const char *help;
	int64_t min, max; // For the numeric types; max 0 is no bound.
	const char *const *choices; // NULL-terminated.
	char letter;
};

struct options {
	// Set by the caller.
	const char *usage; // The text of --help, above the flags.
	const struct option_spec *tables[8]; // Unused ones are NULL.
	bool daemon; // Also read variables and --config, and refuse operands.

	// Set by options_parse(). They and the tables' texts last until options_deinit().
	text_list operands;
	char **command; // What follows "--", NULL-terminated; NULL without one.
	text_list ignored_variables;
	text_list replaced_lists; // Names of those that more than one source gave.
	struct arena texts;
};

// A flag wins over a variable, and that over the file. argv[0] is skipped. Returns false when the
// program should end with *status: 0 after --help or --version, EXIT_USAGE after an error, which it
// has logged. It calls file_reserve_standard_fds(), so nothing may be opened before it.
bool options_parse(struct options *options, int argc, char **argv, int *status);
void options_deinit(struct options *options); // Also frees the tables' lists.

// For daemons: configures the log, and then warns of unknown variables and replaced lists.
void options_start_logging(const struct options *options, enum log_format format,
			   enum log_level least);

void options_print_help(const struct options *options, FILE *out);
