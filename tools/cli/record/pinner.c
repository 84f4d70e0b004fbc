#include "tools/cli/record/pinner.h"

#include "base/clock.h"
#include "base/workers.h"

#define KEEP (30 * SECOND) // For a mapping to wait its turn to be folded.

static void expire(void *context)
{
	struct pinner *pinner = context;
	pins_expire(pinner->pins);
	loop_schedule(pinner->loop, &pinner->expiry, clock_monotonic() + SECOND);
}

static void *run(void *context)
{
	struct pinner *pinner = context;
	expire(pinner);
	while (!pinner->ending)
		loop_turn(pinner->loop);
	loop_cancel(pinner->loop, &pinner->expiry);
	return NULL;
}

static void end(void *context)
{
	struct pinner *pinner = context;
	pinner->ending = true;
}

// The stream is folded as it comes.
static void hurry(__attribute__((unused)) void *context)
{
}

bool pinner_init(struct pinner *p, pid_t pid, struct assist *assist, struct error *err)
{
	*p = (struct pinner){ .expiry = { expire, p } };
	if (!(p->pins = pins_create(KEEP, err)) || !(p->loop = loop_create(err)))
		return false;
	p->scouts =
		scouts_create(&(struct scout_host){ p->loop, p->pins, assist, pid, false, hurry });
	p->started = (p->watcher = watcher_create(p->loop, p->pins, p->scouts, pid, err)) &&
		     thread_start(&p->thread, "pinner", run, p, err);
	return p->started;
}

void pinner_deinit(struct pinner *pinner)
{
	if (pinner->started) {
		loop_post(pinner->loop, end, pinner);
		pthread_join(pinner->thread, NULL);
	}
	watcher_destroy(pinner->watcher);
	scouts_destroy(pinner->scouts);
	loop_destroy(pinner->loop);
	pins_destroy(pinner->pins);
}
