#include "agent/trigger/burst.h"

#include "base/clock.h"
#include "base/units.h"

static int64_t cap_rate(const struct burst_limits *limits, int64_t hertz, struct buf *notice)
{
	bool rings = limits->ring_hertz && limits->ring_hertz < limits->max_hertz;
	int64_t cap = MAX(rings ? limits->ring_hertz : limits->max_hertz, limits->base_hertz);
	if (hertz > cap)
		buf_printf(notice, "the rate was capped at %lld Hz by %s", (long long)cap,
			   rings ? "the size of perf's rings" : "--max-frequency");
	else if (hertz < limits->base_hertz)
		buf_printf(notice, "the rate stayed at %lld Hz, since a burst can only raise it",
			   (long long)limits->base_hertz);
	return MIN(hertz, cap);
}

struct burst burst_grant(struct burst_limits *limits, int64_t hertz, int64_t length, int64_t now,
			 struct buf *notice)
{
	hertz = cap_rate(limits, hertz, notice);
	if (hertz <= limits->base_hertz)
		return (struct burst){ 0 };
	// Time that another burst has been granted is free.
	int64_t paid_until = MAX(limits->granted_until, now);
	int64_t repaid_at = MAX(limits->repaid_at, now);
	int64_t reserve = BURST_RESERVE * limits->max_length - (repaid_at - now) / BURST_SHARE;
	int64_t allowed = MIN(length, limits->max_length);
	int64_t end = MIN(now + allowed, paid_until + MAX(reserve, 0));
	if (end < now + length)
		buf_printf(notice, "%sthe rate was raised for only the first %s, %s",
			   notice->size ? ", and " : "", units_duration(end - now).text,
			   end < now + allowed ? "since it has been raised too much of late"
					       : "which is --max-burst");
	limits->repaid_at = repaid_at + MAX(end - paid_until, 0) * BURST_SHARE;
	limits->granted_until = MAX(paid_until, end);
	return (struct burst){ SECOND / hertz, end };
}

void burst_release(struct burst_limits *limits, int64_t end)
{
	if (end >= limits->granted_until)
		return;
	limits->repaid_at -= (limits->granted_until - end) * BURST_SHARE;
	limits->granted_until = end;
}
