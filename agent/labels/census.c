#include "agent/labels/census.h"

#include <errno.h>
#include <pthread.h>

#include "agent/labels/place.h"
#include "base/buf.h"
#include "base/map.h"
#include "base/vec.h"
#include "process/cgroups.h"
#include "symbols/opener.h"

#define SETTLING (100 * MILLISECOND) // Most processes are gone by then, and cost no reading.

struct entry {
	uint64_t rank_job; // The number of the latest, or 0 if one is needed.
	char rank[RANK_BYTES];
	bool gone; // At the last sweep.
	struct buf paths; // Three, each with its NUL.
};

struct request {
	int32_t pid;
	int64_t time;
};

typedef VEC(struct request) request_list;

struct census {
	const char *const *rank_variables;
	int64_t retention, next_sweep;
	struct opener *opener; // NULL if no rank is wanted.

	pthread_mutex_t lock;
	pthread_cond_t progress;
	struct map entries; // By pid.
	size_t bytes;
	request_list requests;
	uint64_t last_job, last_unawaited;
	size_t awaited; // Jobs.
};

struct rank_job {
	struct opener_job job;
	struct census *census;
	int32_t pid;
	uint64_t number;
	bool awaited, answered;
	char rank[RANK_BYTES];
};

struct census *census_create(const char *const *rank_variables, int64_t retention,
			     struct error *err)
{
	struct opener *opener = NULL;
	if (*rank_variables && !(opener = opener_create(err)))
		return NULL;
	struct census *c = mem_zeroed(1, sizeof(*c));
	*c = (struct census){ rank_variables, retention, .opener = opener,
			      PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
	return c;
}

static struct entry *entry_of(const struct census *c, int32_t pid)
{
	return map_get_pointer(&c->entries, (uint32_t)pid);
}

static void destroy_entry(struct entry *entry)
{
	buf_deinit(&entry->paths);
	free(entry);
}

void census_destroy(struct census *c)
{
	if (!c || !opener_destroy(c->opener))
		return;
	map_each(slot, &c->entries)
		destroy_entry((struct entry *)(uintptr_t)slot->value);
	map_deinit(&c->entries);
	vec_free(&c->requests);
	free(c);
}

void census_forget(struct census *c, int32_t pid)
{
	pthread_mutex_lock(&c->lock);
	struct entry *entry = entry_of(c, pid);
	if (entry) {
		c->bytes -= entry->paths.capacity;
		map_remove(&c->entries, (uint32_t)pid);
		destroy_entry(entry);
	}
	pthread_mutex_unlock(&c->lock);
}

void census_request(struct census *c, int32_t pid)
{
	pthread_mutex_lock(&c->lock);
	struct entry *entry = entry_of(c, pid);
	if (entry)
		entry->rank_job = 0;
	if (c->requests.count < CENSUS_MAX_REQUESTS)
		vec_push(&c->requests, (struct request){ pid, clock_monotonic() });
	pthread_mutex_unlock(&c->lock);
}

bool census_find(struct census *c, int32_t pid, struct arena *arena, struct traits *out)
{
	pthread_mutex_lock(&c->lock);
	const struct entry *entry = entry_of(c, pid);
	if (entry) {
		out->cgroup = arena_copy(arena, entry->paths.data, entry->paths.size);
		out->cpu = out->cgroup + strlen(out->cgroup) + 1;
		out->telling = out->cpu + strlen(out->cpu) + 1;
		memcpy(out->rank, entry->rank, RANK_BYTES);
	}
	pthread_mutex_unlock(&c->lock);
	return entry;
}

static void read_rank(struct opener_job *base)
{
	struct rank_job *job = (struct rank_job *)base;
	job->answered = rank_read(job->pid, job->census->rank_variables, job->rank);
}

static void finish_rank(struct opener_job *base)
{
	struct rank_job *job = (struct rank_job *)base;
	struct census *c = job->census;
	pthread_mutex_lock(&c->lock);
	struct entry *entry = entry_of(c, job->pid);
	if (job->answered && entry && entry->rank_job == job->number)
		memcpy(entry->rank, job->rank, RANK_BYTES);
	if (job->awaited && job->number > c->last_unawaited && !--c->awaited)
		pthread_cond_signal(&c->progress);
	pthread_mutex_unlock(&c->lock);
	free(job);
}

// With the lock. Each cgroup is a lane, so one that hangs holds up only its own processes' ranks.
static struct rank_job *plan_rank(struct census *c, int32_t pid, struct entry *entry, bool awaited)
{
	if (!c->opener || !entry || entry->rank_job)
		return NULL;
	entry->rank_job = ++c->last_job;
	c->awaited += awaited;
	uint64_t lane = hash_bytes(entry->paths.data, entry->paths.size);
	struct rank_job job = { { read_rank, finish_rank, lane }, c, pid, c->last_job, awaited };
	return mem_copy(&job, sizeof(job));
}

static struct buf read_paths(int32_t pid)
{
	SCOPED(mem_release) char *text = cgroups_read(pid);
	if (!text)
		return (struct buf){ 0 };
	char *paths[] = { cgroups_path(text, CGROUPS_PERF), cgroups_path(text, CGROUPS_CPU),
			  cgroups_use_version_1() ? place_telling_path(text) : NULL };
	SCOPED(buf_deinit) struct buf all = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		buf_append(&all, paths[i] ? paths[i] : "", paths[i] ? strlen(paths[i]) + 1 : 1);
		free(paths[i]);
	}
	return (struct buf){ mem_copy(all.data, all.size), all.size, all.size };
}

// With the lock. It leaves in *paths what is to be freed.
static void store_paths(struct census *c, int32_t pid, struct buf *paths)
{
	struct entry *entry = entry_of(c, pid);
	if (!paths->size || c->bytes + paths->capacity > CENSUS_MAX_BYTES ||
	    (!entry && c->entries.count >= CENSUS_MAX_PROCESSES))
		return;
	if (!entry)
		map_put_pointer(&c->entries, (uint32_t)pid, entry = mem_zeroed(1, sizeof(*entry)));
	struct buf before = entry->paths;
	c->bytes += paths->capacity - before.capacity;
	entry->paths = *paths;
	*paths = before;
}

static bool read_process(struct census *c, int32_t pid, bool again, bool awaited)
{
	pthread_mutex_lock(&c->lock);
	again |= !entry_of(c, pid);
	pthread_mutex_unlock(&c->lock);
	SCOPED(buf_deinit) struct buf paths = again ? read_paths(pid) : (struct buf){ 0 };
	pthread_mutex_lock(&c->lock);
	store_paths(c, pid, &paths);
	struct entry *entry = entry_of(c, pid);
	struct rank_job *job = plan_rank(c, pid, entry, awaited);
	pthread_mutex_unlock(&c->lock);
	if (job)
		opener_submit(c->opener, &job->job);
	return entry;
}

bool census_read(struct census *c, int32_t pid, bool again)
{
	return read_process(c, pid, again, true);
}

void census_await_ranks(struct census *c, int64_t deadline)
{
	struct timespec until = clock_to_timespec(deadline);
	pthread_mutex_lock(&c->lock);
	while (c->awaited &&
	       !pthread_cond_clockwait(&c->progress, &c->lock, CLOCK_MONOTONIC, &until))
		continue;
	c->awaited = 0;
	c->last_unawaited = c->last_job;
	pthread_mutex_unlock(&c->lock);
}

// A process is dropped at the second sweep that does not find it.
static void sweep(struct census *c)
{
	VEC(int32_t) pids = { 0 };
	pthread_mutex_lock(&c->lock);
	map_each(slot, &c->entries)
		vec_push(&pids, (int32_t)slot->key);
	pthread_mutex_unlock(&c->lock);
	vec_each(pid, &pids) {
		if (getpgid(*pid) >= 0 || errno != ESRCH)
			continue;
		pthread_mutex_lock(&c->lock);
		struct entry *entry = entry_of(c, *pid);
		bool expired = entry && entry->gone;
		if (entry)
			entry->gone = true;
		pthread_mutex_unlock(&c->lock);
		if (expired)
			census_forget(c, *pid);
	}
	vec_free(&pids);
}

void census_tend(struct census *c, int64_t now,
		 void (*visit)(void *context, const struct traits *traits), void *context)
{
	request_list due = { 0 };
	pthread_mutex_lock(&c->lock);
	while (due.count < c->requests.count && now - c->requests.items[due.count].time >= SETTLING)
		vec_push(&due, c->requests.items[due.count]);
	vec_remove(&c->requests, 0, due.count);
	pthread_mutex_unlock(&c->lock);
	SCOPED(arena_deinit) struct arena arena = { 0 };
	vec_each(request, &due) {
		struct traits traits;
		if (read_process(c, request->pid, true, false) &&
		    census_find(c, request->pid, &arena, &traits))
			visit(context, &traits);
	}
	vec_free(&due);
	if (now >= c->next_sweep) {
		sweep(c);
		c->next_sweep = now + c->retention;
	}
}
