#include "agent/site.h"

#include <errno.h>
#include <malloc.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "base/file.h"
#include "host/checks.h"
#include "host/paths.h"

#define WANTED_DESCRIPTORS 65536 // For pinned binaries, and two events on every CPU.

static bool check_host(struct site *site, struct error *err)
{
	for (const struct host_check *check = host_checks; check->name; check++) {
		if (check->run(err))
			continue;
		if (check->required)
			return false;
		log_warning("%s", err->text);
		vec_push(&site->notices, arena_copy(&site->texts, err->text, strlen(err->text)));
	}
	return true;
}

static bool lock_state_dir(struct site *site, const char *path, struct error *err)
{
	site->state_dir = file_open_private_dir(path, err);
	if (site->state_dir < 0)
		return error_wrap(err, "--state-dir");
	if (flock(site->state_dir, LOCK_EX | LOCK_NB) == 0)
		return true;
	if (errno == EWOULDBLOCK)
		return error_set(err, EBUSY,
				 "another agent is using %s. Stop it, or give this one its own "
				 "--state-dir",
				 path);
	return error_set(err, errno, "lock %s: %m", path);
}

static void allow_descriptors(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= WANTED_DESCRIPTORS)
		return;
	limit.rlim_cur = MIN(limit.rlim_max, WANTED_DESCRIPTORS);
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void prepare_process(void)
{
	allow_descriptors();
	// A core dump would hold other processes' stacks.
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	// Jobs move among the workers, each of which would otherwise keep a heap at its peak size.
	mallopt(M_ARENA_MAX, 1);
	// Setting it keeps it from rising, so that large blocks always go back to the kernel.
	mallopt(M_MMAP_THRESHOLD, 256 * KIB);
}

static bool choose_events(struct site *site, const struct config *config, struct error *err)
{
	struct event_wishes wishes = { &config->events, site->perf, config->frequency };
	site->wrong_usage = !event_choice_init(&site->events, &wishes, err);
	if (site->wrong_usage)
		return false;
	vec_each(notice, &site->events.notices) {
		log_warning("%s", *notice);
		vec_push(&site->notices, *notice);
	}
	return true;
}

bool site_init(struct site *site, const struct config *config, struct error *err)
{
	prepare_process();
	site->perf = paths_perf(config->perf, err);
	if (!site->perf || !check_host(site, err) || !choose_events(site, config, err) ||
	    !lock_state_dir(site, config->state_dir, err))
		return false;
	site->debuginfod_cache = mem_printf("%s/debuginfod", config->state_dir);
	site->recording_dir =
		config->recording_dir ? mem_string(config->recording_dir) : paths_memory_dir();
	if (!site->recording_dir)
		site->recording_dir = mem_string(config->state_dir);
	return true;
}

void site_deinit(struct site *site)
{
	event_choice_deinit(&site->events);
	free(site->perf);
	free(site->recording_dir);
	free(site->debuginfod_cache);
	fd_release(&site->state_dir);
	vec_free(&site->notices);
	arena_deinit(&site->texts);
}
