#include "agent/labels/clerk.h"

#include "agent/labels/engines.h"
#include "agent/labels/logs.h"
#include "base/workers.h"

#define BETWEEN_ROUNDS SECOND
#define BETWEEN_QUESTIONS (10 * SECOND) // About one container.
#define BETWEEN_EXPIRIES (10 * SECOND)
#define PATIENCE (2 * SECOND) // At the end.

struct clerk {
	struct clerk_books books;
	pthread_t thread;
	char *logs_path;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct map asked; // When, by the hash of a level.
	level_list questions; // For the engines.
	uint64_t hurries, served;
	bool stopping;
};

static bool lacks_name(struct catalog *catalog, const struct level *level)
{
	SCOPED(arena_deinit) struct arena arena = { 0 };
	struct finding finding;
	return !catalog_find(catalog, level, &arena, &finding) ||
	       (*level->container_id && !finding.values.of[LABEL_CONTAINER]);
}

bool clerk_ask(struct clerk *clerk, const struct place *place)
{
	bool first = false;
	for (const struct level *level = place->levels; level < place->levels + place->level_count;
	     level++) {
		if (!lacks_name(clerk->books.catalog, level))
			break;
		const char *id = *level->container_id ? level->container_id : level->pod_uid;
		uint64_t key = hash_bytes(id, strlen(id));
		int64_t now = clock_monotonic();
		pthread_mutex_lock(&clerk->lock);
		int64_t asked = (int64_t)map_get(&clerk->asked, key);
		if (clerk->asked.count >= CLERK_MAX_QUESTIONS)
			map_deinit(&clerk->asked);
		if (!asked || now - asked >= BETWEEN_QUESTIONS) {
			map_put(&clerk->asked, key, (uint64_t)now);
			if (!*level->pod_uid && clerk->questions.count < CLERK_MAX_QUESTIONS)
				vec_push(&clerk->questions, *level);
		}
		pthread_mutex_unlock(&clerk->lock);
		first |= !asked;
	}
	return first;
}

void clerk_hurry(struct clerk *clerk, int64_t deadline)
{
	struct timespec until = clock_to_timespec(deadline);
	pthread_mutex_lock(&clerk->lock);
	uint64_t turn = ++clerk->hurries;
	pthread_cond_broadcast(&clerk->changed);
	while (clerk->served < turn &&
	       !pthread_cond_clockwait(&clerk->changed, &clerk->lock, CLOCK_MONOTONIC, &until))
		continue;
	pthread_mutex_unlock(&clerk->lock);
}

// By the end of the window, its container and its cgroup may be gone.
static void meet_process(void *context, const struct traits *traits)
{
	struct clerk *clerk = context;
	struct place place;
	place_parse(*traits->telling ? traits->telling : traits->cgroup, &place);
	clerk_ask(clerk, &place);
	throttles_follow(clerk->books.throttles, traits->cpu, clock_monotonic());
}

static void find_names(struct clerk *clerk, struct logs *logs)
{
	pthread_mutex_lock(&clerk->lock);
	uint64_t turn = clerk->hurries;
	level_list questions = clerk->questions;
	clerk->questions = (level_list){ 0 };
	pthread_mutex_unlock(&clerk->lock);
	logs_refresh(logs, clerk->books.catalog);
	engines_look_up(clerk->books.host_root, &questions, clerk->books.catalog);
	vec_free(&questions);
	pthread_mutex_lock(&clerk->lock);
	clerk->served = turn;
	pthread_cond_broadcast(&clerk->changed);
	pthread_mutex_unlock(&clerk->lock);
}

// False once it is to stop.
static bool rest(struct clerk *clerk, int64_t deadline)
{
	struct timespec until = clock_to_timespec(deadline);
	pthread_mutex_lock(&clerk->lock);
	while (!clerk->stopping && clerk->served == clerk->hurries &&
	       !pthread_cond_clockwait(&clerk->changed, &clerk->lock, CLOCK_MONOTONIC, &until))
		continue;
	bool goes_on = !clerk->stopping;
	pthread_mutex_unlock(&clerk->lock);
	return goes_on;
}

static void *work(void *context)
{
	struct clerk *clerk = context;
	const struct clerk_books *books = &clerk->books;
	struct logs logs = { clerk->logs_path };
	for (int64_t next_round = 0, next_expiry = 0; rest(clerk, next_round);) {
		int64_t now = clock_monotonic();
		if (now >= next_round) {
			census_tend(books->census, now, meet_process, clerk);
			throttles_poll(books->throttles, clock_monotonic());
			next_round = now + BETWEEN_ROUNDS;
		}
		find_names(clerk, &logs);
		if (now >= next_expiry) {
			catalog_expire(books->catalog, now);
			next_expiry = now + BETWEEN_EXPIRIES;
		}
	}
	return NULL;
}

static void dispose(struct clerk *clerk)
{
	map_deinit(&clerk->asked);
	vec_free(&clerk->questions);
	free(clerk->logs_path);
	free(clerk);
}

struct clerk *clerk_create(struct clerk_books books, struct error *err)
{
	struct clerk *clerk = mem_zeroed(1, sizeof(*clerk));
	*clerk = (struct clerk){ books,
				 .logs_path = mem_printf("%s/var/log/containers", books.host_root),
				 PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
	if (thread_start(&clerk->thread, "labels", work, clerk, err))
		return clerk;
	dispose(clerk);
	return NULL;
}

bool clerk_destroy(struct clerk *clerk)
{
	if (!clerk)
		return true;
	pthread_mutex_lock(&clerk->lock);
	clerk->stopping = true;
	pthread_cond_broadcast(&clerk->changed);
	pthread_mutex_unlock(&clerk->lock);
	struct timespec until = clock_to_timespec(clock_monotonic() + PATIENCE);
	if (pthread_clockjoin_np(clerk->thread, NULL, CLOCK_MONOTONIC, &until) != 0)
		return false;
	dispose(clerk);
	return true;
}
