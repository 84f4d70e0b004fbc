#include "runtimes/hotspot/scout.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"

#define MAX_YOUNG 64
#define LEAST_PAUSE (250 * MILLISECOND) // However many JVMs start.
#define GROWN_AGE (80 * SECOND)

struct young {
	pid_t pid;
	int64_t born;
};

struct scout {
	const struct scout_host *host;
	struct loop_timer timer;
	int64_t due; // 0 while there are none.
	VEC(struct young) young; // The eldest first.
};

bool hotspot_is_library(const char *path)
{
	size_t length = path ? claim_path_length(path) : 0, tail = strlen(HOTSPOT_LIBRARY);
	return length >= tail && !memcmp(path + length - tail, HOTSPOT_LIBRARY, tail);
}

static void schedule(struct scout *scout, int64_t now)
{
	int64_t age = now - scout->young.items[scout->young.count - 1].born;
	int64_t due = now + MAX(age / 8, LEAST_PAUSE);
	if (!scout->due || due < scout->due)
		loop_schedule(scout->host->loop, &scout->timer, scout->due = due);
}

static void fire(void *context)
{
	struct scout *scout = context;
	int64_t now = clock_monotonic();
	size_t kept = 0;
	vec_each(jvm, &scout->young)
		if (now - jvm->born < GROWN_AGE && (!kill(jvm->pid, 0) || errno == EPERM))
			scout->young.items[kept++] = *jvm;
	scout->young.count = kept;
	scout->due = 0;
	if (!kept)
		return;
	scout->host->hurry(scout->host->context);
	schedule(scout, now);
}

void *hotspot_scout_create(const struct scout_host *host)
{
	if (!host->hurry)
		return NULL;
	struct scout *scout = mem_zeroed(1, sizeof(*scout));
	*scout = (struct scout){ host, { fire, scout } };
	return scout;
}

void hotspot_scout_destroy(void *state)
{
	struct scout *scout = state;
	loop_cancel(scout->host->loop, &scout->timer);
	vec_free(&scout->young);
	free(scout);
}

void hotspot_scout_mapped(void *state, const struct file_claim *claim,
			  const struct witness *witness, uint64_t offset)
{
	struct scout *scout = state;
	(void)offset;
	if (witness->tid <= 0 || !hotspot_is_library(claim->path))
		return;
	if (scout->young.count == MAX_YOUNG)
		vec_remove(&scout->young, 0, 1);
	int64_t now = clock_monotonic();
	vec_push(&scout->young, (struct young){ witness->tid, now });
	schedule(scout, now);
}
