#include "agent/pipeline/pace.h"

#include "base/clock.h"
#include "base/mem.h"

#define BUDGETS_TO_SLOW 3
#define BEFORE_SLOWING (500 * MILLISECOND) // After any change, for it to show.
#define BEFORE_RECOVERING SECOND

bool pace_update(struct pace *pace, int64_t now, int64_t backlog, int64_t budget, int64_t asked,
		 int64_t usual)
{
	int64_t period = MAX(pace->period, asked), waited = now - pace->changed;
	pace->backlog = MIN(pace->backlog, backlog);
	bool growing = backlog >= BUDGETS_TO_SLOW * budget && backlog > pace->backlog;
	if (growing && waited >= BEFORE_SLOWING && period < usual)
		period = MIN(2 * period, usual);
	else if (!backlog && waited >= BEFORE_RECOVERING && pace->period)
		period = period / 2 > asked ? period / 2 : 0;
	else
		return false;
	*pace = (struct pace){ period, now, backlog };
	return true;
}
