#include "agent/pipeline/governor.h"

#include <stddef.h>

// Twice the rate costs at most twice as much, so from here a raise cannot pass the ceiling.
#define RAISE_BELOW 0.45

struct governor governor_start(int64_t base_period)
{
	return (struct governor){ base_period, base_period };
}

static bool lower(struct governor *governor, const char *reason)
{
	governor->over = governor->under = 0;
	if (governor->period >= governor->base_period * GOVERNOR_MAX_SLOWING ||
	    2 * governor->period > SECOND)
		return false;
	governor->period *= 2;
	governor->reason = reason;
	return true;
}

static bool restore(struct governor *governor)
{
	governor->under = 0;
	if (governor->period == governor->base_period)
		return false;
	governor->period /= 2;
	if (governor->period == governor->base_period)
		governor->reason = NULL;
	return true;
}

bool governor_update(struct governor *governor, struct governor_reading reading)
{
	double spent = (double)(reading.cpu - governor->cpu);
	double allowance = reading.allowed * (double)(reading.time - governor->time);
	governor->time = reading.time;
	governor->cpu = reading.cpu;
	if (reading.behind) {
		governor->measurements = 2;
		return lower(governor, "folding fell behind");
	}
	// The first reading only starts a span, and that span pays for loading every binary.
	if (governor->measurements < 2) {
		governor->measurements++;
		return false;
	}
	governor->over = spent > allowance ? governor->over + 1 : 0;
	governor->under = spent < allowance * RAISE_BELOW ? governor->under + 1 : 0;
	if (governor->over >= GOVERNOR_PATIENCE)
		return lower(governor, "the agent passed its CPU limit");
	return governor->under >= GOVERNOR_PATIENCE && restore(governor);
}
