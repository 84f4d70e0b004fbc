// Which samples an output shows and what each is worth: the meaning of --event and --value.
#pragma once

#include "profile/output.h"
#include "profile/waiting.h"

enum measure_kind {
	MEASURE_SCALED, // Samples at the base rate; plain samples for an event without one.
	MEASURE_SAMPLES,
	MEASURE_WEIGHT,
};

struct measure {
	const struct profile *profile;
	enum measure_kind kind;
	bool shown[PROFILE_MAX_EVENTS];
	bool sampled[PROFILE_MAX_EVENTS]; // Whether the event has samples, shown or not.
	bool by_default; // The options named no event.
	uint32_t first; // The first event shown, preferring one with samples.
	uint32_t waits; // Their event, if it is shown and has samples; or else WAIT_NO_EVENT.
	bool as_time; // Values are nanoseconds, to be shown as durations.
	const char
		*event; // For headings: a name, or words for several. It lasts as the profile does.
	const char *unit; // Likewise: "samples", "nanoseconds", "bytes" and so on.
};

// Fails with EINVAL for an event or value that the profile lacks, unless it has no samples at all.
bool measure_init(struct measure *measure, const struct profile *profile,
		  const struct output_options *options, struct error *err);

// For an output that people read. Unless the options named a value, waits and any CPU time beside
// them are then measured in time, since a wait has no natural number of samples.
void measure_prefer_time(struct measure *measure);

// Appends a value with its unit: "490 samples", or "1.5s".
void measure_append_amount(const struct measure *measure, int64_t value, struct buf *out);

// Exact for whole numbers of 64 bits.
static inline long double measure_sample(const struct measure *measure,
					 const struct profile_sample *sample)
{
	int64_t period = measure->profile->events.items[sample->event].period;
	if (measure->kind == MEASURE_WEIGHT)
		return (long double)sample->weight;
	if (measure->kind == MEASURE_SAMPLES || period <= 0)
		return sample->weight < 0 ? -(long double)sample->count
					  : (long double)sample->count;
	return sample->weight == period ? 1 : (long double)sample->weight / (long double)period;
}

// Rounds a value, and hands what that takes on to the next through *carry, which starts at 0. So
// the total of the results is the rounded total. The value must be under 2^63 in size.
static inline int64_t measure_round(long double value, long double *carry)
{
	int64_t whole = (int64_t)value;
	*carry += value - (long double)whole;
	// Just under a half, so that a tie goes the same way in any order of adding up.
	const long double half = 0.5L - 0x1p-30L;
	int step = (*carry >= half) - (*carry < half - 1);
	*carry -= step;
	return whole + step;
}

// Whether the event's weights are CPU time.
bool measure_is_cpu_time(const struct profile *profile, uint32_t event);

// How many nanoseconds of a CPU one unit of value is, or 0 if it is not CPU time.
double measure_cpu_per_value(const struct measure *measure);

// The same where waits are shown: how many nanoseconds of a thread one unit is, or 0.
double measure_wait_per_value(const struct measure *measure);

// Appends the event's name as a sample type of pprof or OTLP: "cpu" for CPU time, and otherwise
// its own name with "_" for all but letters and digits.
void measure_append_type(const struct profile *profile, uint32_t event, struct buf *out);

// Appends the names of the events that have samples, with commas between.
void measure_append_events(const struct measure *measure, struct buf *out);
