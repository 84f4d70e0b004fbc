#include "runtimes/jit/holds.h"

#include <pthread.h>

#include "base/vec.h"

#define BETWEEN_SWEEPS (5 * SECOND)

struct hold {
	struct author author;
	int64_t alive_at; // Unix nanoseconds.
	int64_t gone_at; // CLOCK_MONOTONIC, or 0.
	unsigned sweeps_since;
};

typedef VEC(struct hold) hold_list;

struct holds {
	pthread_mutex_t lock;
	_Atomic unsigned refs;
	_Atomic uint64_t refused;
	hold_list all;
	int64_t next_sweep;
};

struct holds *holds_create(void)
{
	struct holds *holds = mem_zeroed(1, sizeof(*holds));
	pthread_mutex_init(&holds->lock, NULL);
	holds->refs = 1;
	return holds;
}

struct holds *holds_share(struct holds *holds)
{
	holds->refs++;
	return holds;
}

static void close_all(hold_list *list)
{
	vec_each(hold, list)
		author_deinit(&hold->author);
	vec_free(list);
}

void holds_release(struct holds *holds)
{
	if (--holds->refs)
		return;
	close_all(&holds->all);
	free(holds);
}

static struct hold *find(struct holds *holds, const struct author *author)
{
	vec_each(hold, &holds->all)
		if (hold->author.pid == author->pid && hold->author.started == author->started)
			return hold;
	return NULL;
}

// Afterwards `found` has the descriptors that are not needed.
static void merge(struct author *held, struct author *found)
{
	struct author old = *held;
	*held = *found;
	*found = old;
	for (size_t i = 0; i < JIT_FORMATS; i++) {
		if (held->files[i].fd < 0 && found->files[i].fd >= 0) {
			held->files[i] = found->files[i];
			found->files[i].fd = -1;
		}
	}
	if (held->tmp < 0)
		held->tmp = fd_take(&found->tmp);
}

void holds_add(struct holds *holds, struct author *author)
{
	struct author idle = author_of(0);
	pthread_mutex_lock(&holds->lock);
	struct hold *hold = author->inner_pid ? find(holds, author) : NULL;
	if (!hold && author->alive && holds->all.count < HOLDS_MAX) {
		vec_push(&holds->all, (struct hold){ author_of(author->pid) });
		hold = &holds->all.items[holds->all.count - 1];
	}
	holds->refused += !hold && author->alive;
	if (hold) {
		merge(&hold->author, author);
		const struct author *held = &hold->author;
		if (held->alive) {
			hold->alive_at = clock_wall();
		} else if (held->files[JIT_MAP].fd < 0 && held->files[JIT_DUMP].fd < 0 &&
			   !held->files[JIT_MAP].refusal) {
			idle = *held;
			*hold = holds->all.items[--holds->all.count];
		}
	}
	pthread_mutex_unlock(&holds->lock);
	author_deinit(author); // Closing can be slow.
	author_deinit(&idle);
}

struct author holds_lend(struct holds *holds, int32_t pid, int64_t born, int64_t seen)
{
	pthread_mutex_lock(&holds->lock);
	const struct author *best = NULL;
	vec_each(hold, &holds->all) {
		const struct author *each = &hold->author;
		if (each->pid == pid && hold->alive_at >= born && author_start_time(each) <= seen &&
		    (!best || each->started > best->started))
			best = each;
	}
	struct author copy = best ? author_copy(best) : author_of(pid);
	pthread_mutex_unlock(&holds->lock);
	return copy;
}

static void find_the_gone(struct holds *holds, int64_t now)
{
	VEC(struct author) living = { 0 };
	pthread_mutex_lock(&holds->lock);
	vec_each(hold, &holds->all)
		if (!hold->gone_at)
			vec_push(&living, hold->author);
	pthread_mutex_unlock(&holds->lock);
	vec_each(author, &living) {
		if (!author_is_gone(author))
			continue;
		pthread_mutex_lock(&holds->lock);
		struct hold *hold = find(holds, author);
		if (hold)
			hold->gone_at = now;
		pthread_mutex_unlock(&holds->lock);
	}
	vec_free(&living);
}

static void sweep(struct holds *holds, int64_t now)
{
	find_the_gone(holds, now);
	hold_list old = { 0 };
	size_t kept = 0;
	pthread_mutex_lock(&holds->lock);
	vec_each(hold, &holds->all) {
		if (hold->gone_at && ++hold->sweeps_since > 2 && now - hold->gone_at >= HOLDS_KEEP)
			vec_push(&old, *hold);
		else
			holds->all.items[kept++] = *hold;
	}
	holds->all.count = kept;
	pthread_mutex_unlock(&holds->lock);
	close_all(&old);
}

uint64_t holds_begin_round(struct holds *holds)
{
	int64_t now = clock_monotonic();
	if (now >= holds->next_sweep) {
		holds->next_sweep = now + BETWEEN_SWEEPS;
		sweep(holds, now);
	}
	uint64_t refused = holds->refused;
	holds->refused -= refused;
	return refused;
}
