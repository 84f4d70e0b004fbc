// Profiles for tests: written out by hand or made at random, and compared as text.
#pragma once

#include "dice.h"
#include "profile/output.h"

#define SKETCH_START (INT64_C(1767323040) * 1000000000) // 2026-01-02T03:04:00Z
#define SKETCH_PERIOD 10000000

// Labels from "key=value,key=value". NULL is none.
uint32_t sketch_labels(struct profile *profile, const char *labels);

// A stack from "outer;inner". A name may start with "+" for an inlined frame or "!" for the
// kernel's.
uint32_t sketch_stack(struct profile *profile, const char *names);

// Fills every table and field, with awkward names. Its times are whole milliseconds.
struct profile *sketch_random(struct dice *dice);

// Everything that the profile says, in a form that depends on no id and no order of samples.
char *sketch_dump(const struct profile *profile);

// The output, or else "error: " and the message.
char *sketch_write(const struct profile *profile, const char *format,
		   struct output_options options);

// Writes a profile and reads it back, failing the test if either step fails.
struct profile *sketch_round_trip(const struct profile *profile, const char *format,
				  struct output_options options);

// Fails the test at the first line that differs, and frees `actual`.
void sketch_expect(const char *name, char *actual, const char *expected);
