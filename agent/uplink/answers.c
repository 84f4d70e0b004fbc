#include "agent/uplink/answers.h"

#include <errno.h>
#include <inttypes.h>

#include "agent/export/backoff.h"
#include "base/workers.h"
#include "profile/snapshot.h"

#define MAX_QUEUED 1024
#define MAX_QUEUED_BYTES SNAPSHOT_MAX_BYTES
#define LONGEST_PAUSE (2 * SECOND)
#define TIME_TO_DRAIN SECOND

struct answer {
	struct answers *owner;
	int64_t order, deadline;
	struct buf file;
	char *refusal; // In place of the file.
};

struct answers {
	struct client *client;
	int64_t session;
	pthread_t thread;

	pthread_mutex_t lock; // Guards the rest.
	pthread_cond_t changed;
	VEC(struct answer *) queue; // The first is being sent.
	size_t bytes;
	bool stopping;
};

static void discard(struct answer *answer)
{
	buf_deinit(&answer->file);
	free(answer->refusal);
	free(answer);
}

static void refuse(struct answer *answer, const char *why)
{
	buf_deinit(&answer->file);
	free(answer->refusal);
	answer->refusal = mem_string(why);
}

static void enqueue(void *context, struct profile *profile, const struct error *err)
{
	struct answer *answer = context;
	struct answers *answers = answer->owner;
	struct error own;
	if (!profile || !snapshot_encode(profile, &answer->file, &own))
		refuse(answer, profile ? own.text : err->text);
	profile_destroy(profile);

	pthread_mutex_lock(&answers->lock);
	if (answers->bytes + answer->file.size > MAX_QUEUED_BYTES)
		refuse(answer, "too many of its answers are waiting to be sent");
	if (answers->queue.count < MAX_QUEUED) {
		answers->bytes += answer->file.size;
		vec_push(&answers->queue, answer);
	} else {
		discard(answer);
	}
	pthread_cond_broadcast(&answers->changed);
	pthread_mutex_unlock(&answers->lock);
}

struct trigger_caller answers_caller(struct answers *answers, int64_t order, int64_t patience)
{
	struct answer *answer = mem_zeroed(1, sizeof(*answer));
	*answer = (struct answer){ answers, order, clock_monotonic() + MIN(MAX(patience, 0), DAY) };
	return (struct trigger_caller){ .answer = enqueue, .context = answer };
}

// Returns false if it is worth another try.
static bool send_answer(struct answers *answers, struct answer *answer)
{
	int64_t left = answer->deadline - clock_monotonic();
	if (left <= 0)
		return true;
	SCOPED(mem_release) char *session = mem_printf("%" PRId64, answers->session);
	SCOPED(mem_release) char *order = mem_printf("%" PRId64, answer->order);
	const char *query[] = {
		"session", session, "order", order, "error", answer->refusal, NULL
	};
	struct client_request request = { "/api/v1/uplink/answer",
					  query,
					  .content_type = SNAPSHOT_CONTENT_TYPE,
					  .body = answer->file.data,
					  .body_size = answer->file.size,
					  .timeout = left };
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	struct error err;
	if (client_send(answers->client, &request, &reply, &err) &&
	    client_reply_check(answers->client, &reply, &err))
		return true;
	if (reply.status == 410 || err.code == ECANCELED)
		return true;
	log_every(MINUTE, LOG_LEVEL_WARNING, "answer a trigger: %s", err.text);
	if (reply.status == 413 && !answer->refusal) {
		refuse(answer, err.text);
		return false;
	}
	return reply.status && reply.status < 500 && reply.status != 429;
}

// Needs the lock. Returns false once `until` has come.
static bool wait_for_change(struct answers *answers, int64_t until)
{
	struct timespec time = clock_to_timespec(until);
	return pthread_cond_timedwait(&answers->changed, &answers->lock, &time) != ETIMEDOUT;
}

static void *keep_sending(void *context)
{
	struct answers *answers = context;
	unsigned failures = 0;
	pthread_mutex_lock(&answers->lock);
	while (answers->queue.count || !answers->stopping) {
		if (!answers->queue.count) {
			pthread_cond_wait(&answers->changed, &answers->lock);
			continue;
		}
		struct answer *answer = answers->queue.items[0];
		size_t bytes = answer->file.size;
		pthread_mutex_unlock(&answers->lock);
		bool settled = send_answer(answers, answer);
		pthread_mutex_lock(&answers->lock);
		vec_remove(&answers->queue, 0, 1);
		answers->bytes -= bytes;
		pthread_cond_broadcast(&answers->changed);
		if (settled || answers->stopping) {
			failures = 0;
			discard(answer);
			continue;
		}
		answers->bytes += answer->file.size;
		vec_push(&answers->queue, answer);
		int64_t pause = backoff_delay(++failures, 0);
		wait_for_change(answers, clock_monotonic() + MIN(pause, LONGEST_PAUSE));
	}
	pthread_mutex_unlock(&answers->lock);
	return NULL;
}

static void release(struct answers *answers)
{
	client_destroy(answers->client);
	vec_free(&answers->queue);
	pthread_cond_destroy(&answers->changed);
	pthread_mutex_destroy(&answers->lock);
	free(answers);
}

struct answers *answers_create(const char *url, const struct client_config *config, int64_t session,
			       struct error *err)
{
	struct answers *answers = mem_zeroed(1, sizeof(*answers));
	answers->session = session;
	pthread_condattr_t monotonic;
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&answers->changed, &monotonic);
	pthread_mutex_init(&answers->lock, NULL);
	if ((answers->client = client_create(url, config, err)) &&
	    thread_start(&answers->thread, "answers", keep_sending, answers, err))
		return answers;
	release(answers);
	return NULL;
}

void answers_destroy(struct answers *answers)
{
	if (!answers)
		return;
	int64_t deadline = clock_monotonic() + TIME_TO_DRAIN;
	pthread_mutex_lock(&answers->lock);
	answers->stopping = true;
	pthread_cond_broadcast(&answers->changed);
	while (answers->queue.count && wait_for_change(answers, deadline))
		continue;
	pthread_mutex_unlock(&answers->lock);
	client_cancel(answers->client);
	pthread_join(answers->thread, NULL);
	release(answers);
}
