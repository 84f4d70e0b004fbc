#include "base/workers.h"

#include <signal.h>

#include "base/vec.h"

struct workers {
	struct loop *loop;
	VEC(pthread_t) threads;
	pthread_mutex_t lock; // Guards the rest.
	pthread_cond_t changed;
	struct job *first, **last;
	bool stopping;
};

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context,
		  struct error *err)
{
	sigset_t all, before;
	sigfillset(&all);
	// A blocked fault would kill the process without a sanitizer's or handler's report.
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int code = pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (code)
		return error_set(err, code, "start a thread: %s", strerror(code));
	pthread_setname_np(*thread, name);
	return true;
}

static void finish(void *context)
{
	struct job *job = context;
	job->busy = false;
	if (job->done)
		job->done(job->context);
}

static struct job *next_job(struct workers *workers)
{
	pthread_mutex_lock(&workers->lock);
	while (!workers->first && !workers->stopping)
		pthread_cond_wait(&workers->changed, &workers->lock);
	struct job *job = workers->first;
	if (job)
		workers->first = job->next;
	if (!workers->first)
		workers->last = &workers->first;
	pthread_mutex_unlock(&workers->lock);
	return job;
}

static void *work(void *context)
{
	struct workers *workers = context;
	for (struct job *job; (job = next_job(workers));) {
		job->run(job->context);
		loop_post(workers->loop, finish, job);
	}
	return NULL;
}

struct workers *workers_create(struct loop *loop, unsigned count, struct error *err)
{
	struct workers *workers = mem_zeroed(1, sizeof(*workers));
	workers->loop = loop;
	workers->last = &workers->first;
	pthread_mutex_init(&workers->lock, NULL);
	pthread_cond_init(&workers->changed, NULL);
	while (workers->threads.count < count) {
		pthread_t thread;
		if (!thread_start(&thread, "worker", work, workers, err)) {
			workers_destroy(workers);
			return NULL;
		}
		vec_push(&workers->threads, thread);
	}
	return workers;
}

void workers_destroy(struct workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_cond_broadcast(&workers->changed);
	pthread_mutex_unlock(&workers->lock);
	vec_each(thread, &workers->threads)
		pthread_join(*thread, NULL);
	vec_free(&workers->threads);
	pthread_cond_destroy(&workers->changed);
	pthread_mutex_destroy(&workers->lock);
	free(workers);
}

bool workers_submit(struct workers *workers, struct job *job)
{
	if (job->busy)
		return false;
	job->busy = true;
	job->next = NULL;
	pthread_mutex_lock(&workers->lock);
	*workers->last = job;
	workers->last = &job->next;
	pthread_cond_signal(&workers->changed);
	pthread_mutex_unlock(&workers->lock);
	return true;
}
