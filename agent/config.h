// The agent's settings, from flags, variables and a file.
#pragma once

#include <sys/types.h>

#include "base/options.h"

enum stacks { STACKS_AUTO, STACKS_DWARF, STACKS_FP };

// After config_load(), only keep_dir, listen, token_file, socket_group and recording_dir may be
// NULL.
struct config {
	int64_t interval, frequency, duration;
	enum stacks stacks;
	int64_t stack_size;
	text_list events;
	bool no_inline, off_cpu, no_gpu_off_cpu;
	const char *host;
	text_list labels, include, exclude;

	const char *state_dir, *socket, *listen, *token_file;
	bool socket_given, anonymous, no_uplink;
	text_list hosts;
	const char *socket_group;
	gid_t socket_gid; // -1 for none.

	int64_t history, history_size, held_size, snapshot_memory;
	int64_t max_frequency, max_burst, span_timeout, rule_cooldown;
	text_list rules;

	const char *perf, *recording_dir, *keep_dir;
	int64_t recording_size, keep_size, perf_timeout, perf_memory, symbol_memory, workers;
	double cpu_limit;
	enum log_format log_format;
	enum log_level log_level;

	struct filter *filter;
	struct export_config *export;
	struct labels_config *labelling;
	struct gpu_config *gpu;
	struct trace_config *trace;

	struct options options; // These two hold the storage of the rest.
	struct option_spec *table;
};

// Returns false when the program should end with *status, having said why. Either way, call
// config_deinit() afterwards.
bool config_load(struct config *config, int argc, char **argv, int *status);
void config_deinit(struct config *config);

// Changes when --include, --exclude and --pods may choose other samples.
uint32_t config_rules_checksum(const struct config *config);
