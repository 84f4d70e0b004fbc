// The sources that the user's flags ask for.
#pragma once

#include "agent/gpu/builtin.h"
#include "agent/gpu/gpu.h"
#include "agent/gpu/shared.h"

#define GPU_MAX_PLUGINS 16

struct gpu_choice {
	char name[64];
	const struct gpu_builtin *builtin; // NULL for a plug-in.
	bool asked_for; // By a flag, so it runs whether or not devices are detected.
	struct gpu_settings settings;
};

struct gpu_config {
	bool off;
	int64_t frequent_period, period, timeout;
	text_list plugins, plugin_options;
	struct gpu_flag_values {
		const char *texts[GPU_MAX_FLAGS];
		text_list lists[GPU_MAX_FLAGS];
	} * values; // For each built-in source.
	VEC(struct option_spec) options;

	// Made by gpu_config_check(). Of two that give one series, the earlier is heard.
	VEC(struct gpu_choice) choices;
};
