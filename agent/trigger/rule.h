// One --snapshot-when rule, such as "cpu > 90% for 30s". It reads no clock.
#pragma once

#include <stdint.h>

#include "base/error.h"

#define RULES_MAX 32

enum gauge {
	GAUGE_CPU,
	GAUGE_CPU_PRESSURE,
	GAUGE_MEMORY_PRESSURE,
	GAUGE_IO_PRESSURE,
	GAUGE_GPU,
	GAUGES
};

extern const char *const gauge_names[GAUGES];

struct rule {
	enum gauge gauge;
	bool above;
	double percent;
	int64_t length;

	int64_t past_since; // 0 while the gauge is not past the threshold.
	int64_t quiet_until;
};

bool rule_parse(const char *text, struct rule *rule, struct error *err);

// Takes the gauge's value from `from` to `to`, or NAN if that is not known. Returns whether a
// snapshot is due, after which none is for `cooldown`.
bool rule_update(struct rule *rule, double percent, int64_t from, int64_t to, int64_t cooldown);
