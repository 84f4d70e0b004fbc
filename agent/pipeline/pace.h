// Holds a burst to the rate that folding keeps up with: better fewer samples than dropped files. It
// reads no clock.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// All zeros holds nothing back.
struct pace {
	int64_t period; // The shortest for now, or 0.
	int64_t changed;
	int64_t backlog; // The least since then.
};

// For each file: `backlog` is the bytes that waited before it, and `budget` those of one file. The
// period stays between the one asked for and the usual one. Returns whether it changed.
bool pace_update(struct pace *pace, int64_t now, int64_t backlog, int64_t budget, int64_t asked,
		 int64_t usual);
