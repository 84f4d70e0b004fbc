#include "runtimes/python/scout.h"

#include <dirent.h>

#include "base/log.h"
#include "base/text.h"
#include "base/workers.h"
#include "process/scan.h"
#include "runtimes/python/proc.h"
#include "runtimes/python/recognize.h"
#include "runtimes/python/roster.h"

#define MIN_TEXT (1 * MIB) // No build of CPython has less code.
#define MAX_SIGHTINGS 1024
#define MAX_FILES 8192
#define FILES_KEPT (10 * MINUTE) // In case one is overwritten in place.
#define FIRST_RETRY (MILLISECOND / 2)
#define LAST_RETRY (4 * SECOND) // Each waits twice as long as the one before.
#define CENSUS_PAUSE (2 * SECOND) // At least, and ten times as long as the last one took.
#define MISS_PAUSE MINUTE
#define PARSER_BUDGET (16 * MIB)

// A mapping that may be of CPython.
struct sighting {
	struct file_claim claim;
	struct witness witness;
	uint64_t offset;
	int64_t due, pause;
	bool urgent;
	char path[];
};

struct scout {
	const struct scout_host *host;
	pthread_t thread;
	bool started;

	pthread_mutex_t lock;
	pthread_cond_t news;
	VEC(struct sighting *) sightings;
	struct map files; // By file_key(): a struct python_instance, or &not_python.
	int64_t files_since;
	bool wants_rescan, stopping;

	// The thread's own.
	struct recognizer recognizer;
	struct roster roster;
	// A pass over /proc, one process at a time so that new ones need not wait for it.
	DIR *census;
	bool census_reads_maps, census_complete;
	int64_t census_began, next_census;
	int64_t second_chance; // When to rescan for processes that were missed; or INT64_MAX.
};

static struct python_instance not_python;

static uint64_t file_key(const struct file_claim *claim, const struct witness *witness,
			 uint64_t offset)
{
	const uint64_t parts[] = { claim_key(claim), claim->generation,
				   hash_bytes(claim->path, strlen(claim->path)),
				   witness->end - witness->start, offset };
	return hash_bytes(parts, sizeof(parts));
}

static bool could_be_python(const struct file_claim *claim, const struct witness *witness)
{
	return claim->inode && witness->end - witness->start >= MIN_TEXT;
}

// With the lock. Only the scout's thread changes the files, so it may read them without.
static void forget_files(struct scout *s)
{
	map_each(slot, &s->files)
		if (slot->value != (uintptr_t)&not_python)
			free((void *)(uintptr_t)slot->value);
	map_deinit(&s->files);
	s->files_since = clock_monotonic();
}

static void note_miss(struct scout *s)
{
	s->second_chance = MIN(s->second_chance, clock_monotonic() + MISS_PAUSE);
}

// NULL unless it is CPython.
static const struct python_instance *identify(struct scout *s, const struct file_claim *claim,
					      const struct witness *witness, uint64_t offset)
{
	uint64_t key = file_key(claim, witness, offset);
	const struct python_instance *known = map_get_pointer(&s->files, key);
	if (!known) {
		struct python_instance found;
		enum recognition what =
			python_recognize(&s->recognizer, claim, witness, offset, &found);
		if (what == RECOGNIZED_TOO_LATE)
			note_miss(s);
		if (what == RECOGNIZED_NOTHING || what == RECOGNIZED_TOO_LATE)
			return NULL;
		known = what == RECOGNIZED_PYTHON ? mem_copy(&found, sizeof(found)) : &not_python;
		pthread_mutex_lock(&s->lock);
		map_put_pointer(&s->files, key, known);
		pthread_mutex_unlock(&s->lock);
	}
	return known == &not_python ? NULL : known;
}

static void enrol(struct scout *s, const struct python_image *image,
		  struct python_instance instance, const struct witness *witness)
{
	instance.runtime += witness->start;
	if (!roster_add(&s->roster, image, &instance))
		note_miss(s);
}

// False if it must be tried again.
static bool follow(struct scout *s, const struct sighting *seen)
{
	const struct python_instance *instance =
		identify(s, &seen->claim, &seen->witness, seen->offset);
	struct python_image image;
	enum proc_result result =
		instance ? proc_image(s->recognizer.finder.opener, seen->witness.tid, &image)
			 : PROC_NOTHING;
	if (result == PROC_READ)
		enrol(s, &image, *instance, &seen->witness);
	if (result == PROC_BLOCKED || (result == PROC_IN_EXEC && seen->pause >= LAST_RETRY))
		note_miss(s);
	return result != PROC_IN_EXEC || seen->pause >= LAST_RETRY;
}

static void search_maps(struct scout *s, int32_t pid, const struct python_image *image)
{
	SCOPED(buf_deinit) struct buf maps = { 0 };
	if (!proc_maps(s->recognizer.finder.opener, pid, s->host->root, &maps))
		note_miss(s);
	for (char *rest = buf_text(&maps), *line; (line = strsep(&rest, "\n"));) {
		const char *mode = strchr(line, ' ');
		struct mapping mapping;
		struct file_claim claim = { 0 };
		if (!mode || strnlen(mode, 4) < 4 || mode[3] != 'x' ||
		    !scan_parse_mapping(line, &mapping, &claim))
			continue;
		line[(size_t)(claim.path - line) + claim_path_length(claim.path)] = 0;
		struct witness witness = { pid, 0, mapping.start, mapping.end, clock_wall() };
		const struct python_instance *instance =
			could_be_python(&claim, &witness)
				? identify(s, &claim, &witness, mapping.offset)
				: NULL;
		if (instance)
			enrol(s, image, *instance, &witness);
	}
}

static void count_process(struct scout *s, int32_t pid)
{
	struct python_image image;
	enum proc_result result = proc_image(s->recognizer.finder.opener, pid, &image);
	s->census_complete &= result != PROC_BLOCKED;
	if (result != PROC_READ)
		return;
	roster_mark(&s->roster, &image);
	if (s->census_reads_maps)
		search_maps(s, pid, &image);
}

static void begin_census(struct scout *s, bool reads_maps)
{
	s->census_began = clock_monotonic();
	s->next_census = s->census_began + CENSUS_PAUSE;
	s->census = opendir("/proc");
	s->census_reads_maps = reads_maps;
	s->census_complete = true;
	if (s->census)
		roster_begin_sweep(&s->roster);
	if (s->host->root > 0)
		count_process(s, s->host->root);
}

static void continue_census(struct scout *s)
{
	const struct dirent *entry = readdir(s->census);
	if (entry) {
		int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);
		if (pid > 0)
			count_process(s, pid);
		return;
	}
	closedir(s->census);
	s->census = NULL;
	roster_end_sweep(&s->roster, s->census_complete);
	if (!s->census_complete)
		note_miss(s);
	int64_t now = clock_monotonic();
	s->next_census = now + MAX(CENSUS_PAUSE, MIN(10 * (now - s->census_began), MINUTE));
}

// With the lock. Takes the sighting that should go next, or else lowers *wake to when one will.
static struct sighting *take_sighting(struct scout *s, int64_t now, int64_t *wake)
{
	struct sighting **best = NULL;
	vec_each(each, &s->sightings) {
		if ((*each)->due > now)
			*wake = MIN(*wake, (*each)->due);
		else if (!best || (*each)->urgent > (*best)->urgent)
			best = each;
	}
	if (!best)
		return NULL;
	struct sighting *taken = *best;
	vec_remove(&s->sightings, (size_t)(best - s->sightings.items), 1);
	return taken;
}

// Does one thing, or waits. It has the lock, except while it works.
static void turn(struct scout *s)
{
	int64_t now = clock_monotonic(), wake = s->files_since + FILES_KEPT;
	if (now >= s->second_chance) {
		s->second_chance = INT64_MAX;
		s->wants_rescan = true;
	}
	wake = MIN(wake, s->second_chance);
	bool wants_census = s->wants_rescan || roster_needs_sweep(&s->roster);
	if (now >= wake || s->files.count >= MAX_FILES) {
		forget_files(s);
		return;
	}
	struct sighting *seen = take_sighting(s, now, &wake);
	if (!seen && !s->census && !(wants_census && now >= s->next_census)) {
		struct timespec until =
			clock_to_timespec(wants_census ? MIN(wake, s->next_census) : wake);
		pthread_cond_clockwait(&s->news, &s->lock, CLOCK_MONOTONIC, &until);
		return;
	}
	bool begins = !seen && !s->census, rescans = begins && s->wants_rescan;
	s->wants_rescan &= !begins;
	pthread_mutex_unlock(&s->lock);
	bool again = seen && !follow(s, seen);
	if (begins)
		begin_census(s, rescans);
	else if (!seen)
		continue_census(s);
	pthread_mutex_lock(&s->lock);
	if (!again) {
		free(seen);
		return;
	}
	seen->pause = MAX(2 * seen->pause, FIRST_RETRY);
	seen->due = clock_monotonic() + seen->pause;
	vec_push(&s->sightings, seen);
}

static void *run(void *state)
{
	struct scout *s = state;
	pthread_mutex_lock(&s->lock);
	while (!s->stopping)
		turn(s);
	pthread_mutex_unlock(&s->lock);
	return NULL;
}

void python_scout_mapped(void *state, const struct file_claim *claim, const struct witness *witness,
			 uint64_t offset)
{
	struct scout *s = state;
	if (!could_be_python(claim, witness))
		return;
	uint64_t key = file_key(claim, witness, offset);
	pthread_mutex_lock(&s->lock);
	const struct python_instance *known = map_get_pointer(&s->files, key);
	if (known != &not_python) {
		if (s->sightings.count < MAX_SIGHTINGS) {
			size_t size = strlen(claim->path) + 1;
			struct sighting *seen = mem_zeroed(1, sizeof(*seen) + size);
			*seen = (struct sighting){ *claim, *witness, offset };
			seen->claim.path = memcpy(seen->path, claim->path, size);
			seen->urgent = known || strstr(basename(seen->path), "python");
			vec_push(&s->sightings, seen);
		} else {
			s->wants_rescan = true;
		}
		pthread_cond_signal(&s->news);
	}
	pthread_mutex_unlock(&s->lock);
}

static void announce(struct scout *s, bool *flag)
{
	pthread_mutex_lock(&s->lock);
	*flag = true;
	pthread_cond_signal(&s->news);
	pthread_mutex_unlock(&s->lock);
}

void python_scout_rescan(void *state)
{
	struct scout *s = state;
	announce(s, &s->wants_rescan);
}

void *python_scout_create(const struct scout_host *host)
{
	if (!host->assist)
		return NULL;
	struct scout *s = mem_zeroed(1, sizeof(*s));
	s->host = host;
	s->second_chance = INT64_MAX;
	s->files_since = clock_monotonic();
	s->recognizer.finder.opener = pins_opener(host->pins);
	pthread_mutex_init(&s->lock, NULL);
	pthread_cond_init(&s->news, NULL);
	struct error err;
	struct parser_options options = { host->confined, PARSER_BUDGET };
	s->started = roster_init(&s->roster, host->assist, &err) &&
		     (s->recognizer.parser = parser_create(&options, &err)) &&
		     thread_start(&s->thread, "python-scout", run, s, &err);
	if (s->started)
		return s;
	log_warning("Python gets only native stacks: %s", err.text);
	python_scout_destroy(s);
	return NULL;
}

void python_scout_destroy(void *state)
{
	struct scout *s = state;
	if (s->started) {
		announce(s, &s->stopping);
		pthread_join(s->thread, NULL);
	}
	if (s->census)
		closedir(s->census);
	vec_each(seen, &s->sightings)
		free(*seen);
	vec_free(&s->sightings);
	forget_files(s);
	roster_deinit(&s->roster);
	parser_destroy(s->recognizer.parser);
	free(s);
}
