#include "agent/pipeline/governor.h"

#include <stddef.h>

// Twice the rate costs at most twice as much, so from here a raise cannot pass the ceiling.
#define RAISE_BELOW 0.45
#define WARM_UP_FACTOR 4 // Every address is new at first.
// Use within these multiples of that before a halving shows that the rate is not what costs.
#define FUTILE_FROM 0.85
#define FUTILE_TO 1.5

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
	governor->use_when_lowered = 0;
	if (governor->period == governor->base_period)
		return false;
	governor->period /= 2;
	if (governor->period == governor->base_period)
		governor->reason = NULL;
	return true;
}

bool governor_update(struct governor *governor, struct governor_reading reading)
{
	double use =
		(double)(reading.cpu - governor->cpu) / (double)(reading.time - governor->time + 1);
	if (!governor->first_time)
		governor->first_time = reading.time;
	bool warming = reading.time - governor->first_time < GOVERNOR_WARM_UP;
	governor->time = reading.time;
	governor->cpu = reading.cpu;
	bool catching_up = reading.behind < governor->behind;
	governor->behind = reading.behind;
	if (reading.behind) {
		governor->measurements = 2;
		governor->over = governor->under = 0;
		return !catching_up && lower(governor, "folding fell behind");
	}
	// The first reading only starts a span, and that span pays for loading every binary.
	if (governor->measurements < 2) {
		governor->measurements++;
		return false;
	}
	bool futile = use > governor->use_when_lowered * FUTILE_FROM &&
		      use < governor->use_when_lowered * FUTILE_TO;
	bool over = use > reading.allowed * (warming ? WARM_UP_FACTOR : 1) && !futile;
	governor->over = over ? governor->over + 1 : 0;
	governor->under = use < reading.allowed * RAISE_BELOW ? governor->under + 1 : 0;
	if (governor->over >= GOVERNOR_PATIENCE) {
		governor->use_when_lowered = use;
		return lower(governor, "the agent passed its CPU limit");
	}
	return governor->under >= GOVERNOR_PATIENCE && restore(governor);
}
