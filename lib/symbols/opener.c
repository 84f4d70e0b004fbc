#include "symbols/opener.h"

#include "base/mem.h"
#include "base/workers.h"

struct hand {
	struct opener *opener;
	pthread_t thread;
	uint64_t lane;
	int64_t busy_since; // 0 while idle.
};

struct opener {
	pthread_mutex_t lock;
	pthread_cond_t work, progress;
	struct opener_job *first, **tail;
	size_t waiting, hand_count;
	bool stopping;
	struct hand hands[OPENER_THREADS];
};

// When the lane's running job began, or 0.
static int64_t lane_busy_since(const struct opener *opener, uint64_t lane)
{
	for (size_t i = 0; i < OPENER_THREADS; i++)
		if (opener->hands[i].busy_since && opener->hands[i].lane == lane)
			return opener->hands[i].busy_since;
	return 0;
}

static bool is_stuck(const struct opener *opener, uint64_t lane)
{
	int64_t limit = clock_monotonic() - OPENER_PATIENCE;
	size_t stuck = 0;
	for (size_t i = 0; i < OPENER_THREADS; i++) {
		const struct hand *hand = &opener->hands[i];
		if (hand->busy_since && hand->busy_since <= limit)
			stuck += hand->lane == lane ? OPENER_THREADS : 1;
	}
	return stuck >= OPENER_THREADS;
}

static struct opener_job *unlink_job(struct opener *opener, struct opener_job **link)
{
	struct opener_job *job = *link;
	*link = job->next;
	if (!job->next)
		opener->tail = link;
	opener->waiting--;
	return job;
}

static void link_job(struct opener *opener, struct opener_job **link, struct opener_job *job)
{
	job->next = *link;
	*link = job;
	if (!job->next)
		opener->tail = &job->next;
	opener->waiting++;
	pthread_cond_signal(&opener->work);
}

static struct opener_job *take_job(struct opener *opener)
{
	for (struct opener_job **link = &opener->first; *link; link = &(*link)->next)
		if (!lane_busy_since(opener, (*link)->lane))
			return unlink_job(opener, link);
	return NULL;
}

static void run_job(struct opener *opener, struct hand *hand, struct opener_job *job)
{
	hand->lane = job->lane;
	hand->busy_since = clock_monotonic();
	if (opener->first)
		pthread_cond_signal(&opener->work);
	pthread_mutex_unlock(&opener->lock);
	job->run(job);
	pthread_mutex_lock(&opener->lock);
	job->finished = true;
	if (!job->awaited) {
		pthread_mutex_unlock(&opener->lock);
		job->discard(job); // Closing a file can block too.
		pthread_mutex_lock(&opener->lock);
	}
	hand->busy_since = 0;
	pthread_cond_broadcast(&opener->progress);
}

static void *serve(void *context)
{
	struct hand *hand = context;
	struct opener *opener = hand->opener;
	pthread_mutex_lock(&opener->lock);
	for (;;) {
		struct opener_job *job = take_job(opener);
		if (job)
			run_job(opener, hand, job);
		else if (opener->stopping)
			break;
		else
			pthread_cond_wait(&opener->work, &opener->lock);
	}
	pthread_mutex_unlock(&opener->lock);
	return NULL;
}

struct opener *opener_create(struct error *err)
{
	struct opener *opener = mem_zeroed(1, sizeof(*opener));
	pthread_mutex_init(&opener->lock, NULL);
	pthread_cond_init(&opener->work, NULL);
	pthread_cond_init(&opener->progress, NULL);
	opener->tail = &opener->first;
	for (; opener->hand_count < OPENER_THREADS; opener->hand_count++) {
		struct hand *hand = &opener->hands[opener->hand_count];
		hand->opener = opener;
		if (!thread_start(&hand->thread, "opener", serve, hand, err)) {
			opener_destroy(opener);
			return NULL;
		}
	}
	return opener;
}

static bool wait_for_progress(struct opener *opener, int64_t deadline)
{
	struct timespec until = clock_to_timespec(deadline);
	return !pthread_cond_clockwait(&opener->progress, &opener->lock, CLOCK_MONOTONIC, &until);
}

bool opener_destroy(struct opener *opener)
{
	if (!opener)
		return true;
	pthread_mutex_lock(&opener->lock);
	opener->stopping = true;
	pthread_cond_broadcast(&opener->work);
	bool blocked = false;
	for (size_t i = 0; i < opener->hand_count; i++) {
		const struct hand *hand = &opener->hands[i];
		while (!blocked && (hand->busy_since || opener->first)) {
			int64_t since = hand->busy_since ? hand->busy_since : clock_monotonic();
			blocked = !wait_for_progress(opener, since + OPENER_PATIENCE);
		}
	}
	pthread_mutex_unlock(&opener->lock);
	if (blocked)
		return false;
	for (size_t i = 0; i < opener->hand_count; i++)
		pthread_join(opener->hands[i].thread, NULL);
	free(opener);
	return true;
}

bool opener_submit(struct opener *opener, struct opener_job *job)
{
	pthread_mutex_lock(&opener->lock);
	bool taken = job->cleans_up ||
		     (opener->waiting < OPENER_MAX_JOBS && !is_stuck(opener, job->lane));
	if (taken)
		link_job(opener, opener->tail, job);
	pthread_mutex_unlock(&opener->lock);
	if (!taken)
		job->discard(job);
	return taken;
}

// Takes a job back, unless it has begun.
static bool withdraw(struct opener *opener, const struct opener_job *job)
{
	for (struct opener_job **link = &opener->first; *link; link = &(*link)->next)
		if (*link == job)
			return unlink_job(opener, link);
	return false;
}

bool opener_call(struct opener *opener, struct opener_job *job)
{
	pthread_mutex_lock(&opener->lock);
	bool finished = false, unused = is_stuck(opener, job->lane);
	if (!unused) {
		job->awaited = true;
		link_job(opener, &opener->first, job);
		// A little longer than it takes to count as stuck, so that one wait is all it
		// costs.
		int64_t deadline = clock_monotonic() + OPENER_PATIENCE + OPENER_PATIENCE / 8;
		while (!job->finished && wait_for_progress(opener, deadline))
			continue;
		finished = job->finished;
		job->awaited = false;
		unused = !finished && withdraw(opener, job);
	}
	pthread_mutex_unlock(&opener->lock);
	if (unused)
		job->discard(job);
	return finished;
}
