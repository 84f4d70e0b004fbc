// Picks, of many names, the few that someone who typed another may have meant.
#pragma once

#include "base/buf.h"

#define NEAR_NAMES 3

// Set `wanted`, which is borrowed, and leave the rest zero.
struct near {
	const char *wanted;
	char *names[NEAR_NAMES]; // The nearest first; NULL after the last.
	size_t distances[NEAR_NAMES];
};

void near_deinit(struct near *near);
void near_offer(struct near *near, const char *name);
void near_append(const struct near *near, struct buf *out); // "a, b or c"; or nothing.
