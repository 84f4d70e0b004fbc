#include "agent/trace/prober.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "agent/trace/library.h"
#include "base/text.h"
#include "base/workers.h"
#include "process/scan.h"

#define MAX_SIGHTINGS 256 // Files that wait for the thread. Past it, /proc is read instead.
#define CHECK_PERIOD (100 * MILLISECOND) // For files that have been written to.
#define PARSER_IDLE (5 * SECOND)
#define LEAST_BETWEEN_SCANS SECOND
// A probe keeps its file, and with it the mounts of a container that has ended.
#define KEEP_UNMAPPED (5 * MINUTE)
#define END_PATIENCE (90 * SECOND)

// A mapping of a library that is to be traced.
struct sighting {
	struct file_claim claim;
	struct witness witness;
	char path[];
};

typedef VEC(struct sighting *) sighting_list;

struct prober {
	const struct trace_scope *scope;
	struct pins *pins;
	pthread_t thread;
	int wake;

	pthread_mutex_t lock; // For these five.
	sighting_list sightings;
	bool wants_scan, paused, ending;
	struct prober_stats stats;

	// The thread's own.
	struct library_tools tools;
	struct slot {
		struct library *library; // Or NULL.
		int64_t seen;
	} slots[CALLS_MAX_LIBRARIES];
	uint64_t last_serial, failures;
	int64_t last_scan, last_work;
};

static void wake(const struct prober *prober)
{
	eventfd_write(prober->wake, 1);
}

static bool is_wanted(const struct trace_scope *scope, const char *path)
{
	if (!choice_wants_library(&scope->choice, path))
		return false;
	vec_each(glob, &scope->libraries) {
		SCOPED(mem_release)
		char *pattern = mem_printf("%s%s", *glob, text_ends_with(*glob, "/") ? "*" : "");
		if (fnmatch(pattern, path, FNM_LEADING_DIR) == 0)
			return true;
	}
	return !scope->libraries.count;
}

// NULL unless it is of a library that is to be traced.
static struct sighting *sight(const struct trace_scope *scope, const struct file_claim *claim,
			      const struct witness *witness)
{
	if (!claim->inode || (scope->pid && scope->pid != witness->tid) ||
	    !choice_wants_library(&scope->choice, claim->path))
		return NULL;
	size_t length = claim_path_length(claim->path);
	struct sighting *sighting = mem_zeroed(1, sizeof(*sighting) + length + 1);
	*sighting = (struct sighting){ *claim, *witness };
	sighting->claim.path = memcpy(sighting->path, claim->path, length);
	if (is_wanted(scope, sighting->path))
		return sighting;
	free(sighting);
	return NULL;
}

static void publish(struct prober *prober)
{
	struct prober_stats stats = { .failures =
					      prober->failures + prober->tools.finder.timeouts };
	for (size_t i = 0; i < CALLS_MAX_LIBRARIES; i++) {
		const struct library *library = prober->slots[i].library;
		if (library && library->functions) {
			stats.libraries++;
			stats.functions += library->functions;
			stats.probes += library->probed.count;
		}
	}
	pthread_mutex_lock(&prober->lock);
	prober->stats = stats;
	pthread_mutex_unlock(&prober->lock);
}

static void release(struct prober *prober, struct slot *slot)
{
	library_destroy(slot->library, &prober->tools);
	slot->library = NULL;
}

// The kernel would go on putting the probes at the old offsets, which would break the new code.
static void release_changed(struct prober *prober)
{
	for (struct slot *slot = prober->slots; slot < prober->slots + CALLS_MAX_LIBRARIES;
	     slot++) {
		const struct library *library = slot->library;
		struct file_state now;
		if (!library ||
		    (locate_state(library->file.fd, &now) && now.size == library->file.state.size &&
		     now.mtime == library->file.state.mtime))
			continue;
		SCOPED(mem_release) char *path = mem_string(library->path);
		release(prober, slot);
		log_info("%s has been written to, so its probes are removed", path);
	}
}

static void report(struct prober *prober, const char *path, const struct error *err)
{
	prober->failures++;
	log_every(SECOND, LOG_LEVEL_WARNING, "calls of %s are missed: %s", path, err->text);
}

static struct slot *find_slot(struct prober *prober, const struct file_state *file)
{
	struct slot *vacant = NULL;
	for (struct slot *slot = prober->slots; slot < prober->slots + CALLS_MAX_LIBRARIES; slot++)
		if (!slot->library)
			vacant = vacant ? vacant : slot;
		else if (slot->library->file.state.device == file->device &&
			 slot->library->file.state.inode == file->inode)
			return slot;
	return vacant;
}

// Takes the file. One that fails keeps its slot, so that it is not tried for every process.
static void adopt(struct prober *prober, const char *path, struct located file)
{
	struct error err;
	release_changed(prober);
	struct slot *slot = find_slot(prober, &file.state);
	if (slot) {
		slot->seen = clock_monotonic();
	} else {
		error_format(&err, ENOSPC, "%d libraries are probed already", CALLS_MAX_LIBRARIES);
		report(prober, path, &err);
	}
	if (!slot || slot->library) {
		close(file.fd);
		return;
	}
	struct library *library = slot->library = mem_zeroed(1, sizeof(*library));
	prober->last_serial = prober->last_serial % (UINT64_MAX >> CALLS_ADDRESS_BITS) + 1;
	*library = (struct library){ prober->last_serial, (uint32_t)(slot - prober->slots),
				     mem_string(path), file };
	if (!library_attach(library, &prober->tools, &err))
		report(prober, path, &err);
	else if (!library->functions)
		log_info("%s has none of the functions that --gpu-trace names", path);
	if (library->untimed)
		log_debug("%zu functions of %s have no known exit", library->untimed, path);
	prober->last_work = clock_monotonic();
	publish(prober);
	if (library->functions)
		log_info("tracing %zu function%s of %s", library->functions,
			 library->functions == 1 ? "" : "s", path);
}

static void take_sighting(struct prober *prober, struct sighting *sighting)
{
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	struct finder *finder = &prober->tools.finder;
	struct located file;
	if (finder_mapped(finder, &sighting->claim, &sighting->witness, false, &found)) {
		file = found.file;
		found.file.fd = -1;
		adopt(prober, sighting->path, file);
	} else if (pins_find(prober->pins, &sighting->claim, sighting->witness.time, &file)) {
		adopt(prober, sighting->path, file);
	}
	free(sighting);
}

// These are probed before any process loads them, so that no call is missed.
static void adopt_named(struct prober *prober)
{
	vec_each(pattern, &prober->scope->libraries) {
		static const char *const below[] = { "", "/lib*", "/lib*/lib*" };
		glob_t found = { 0 };
		for (size_t i = 0; i < ARRAY_SIZE(below); i++) {
			SCOPED(mem_release) char *whole = mem_printf("%s%s", *pattern, below[i]);
			glob(whole, i ? GLOB_APPEND : 0, NULL, &found);
		}
		for (size_t i = 0; i < found.gl_pathc; i++) {
			SCOPED(mem_release) char *path = realpath(found.gl_pathv[i], NULL);
			if (!path || !choice_wants_library(&prober->scope->choice, path))
				continue;
			struct located file = { open(path, O_PATH | O_CLOEXEC) };
			if (file.fd >= 0 && locate_state(file.fd, &file.state))
				adopt(prober, path, file);
			else
				fd_release(&file.fd);
		}
		globfree(&found);
	}
}

static void scan_maps(void *context, const process_reading *reading)
{
	struct prober *prober = context;
	SCOPED(mem_release)
	char *text = mem_printf("%.*s", (int)reading->maps.len,
				reading->maps.len ? (const char *)reading->maps.data : "");
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		struct mapping mapping;
		struct file_claim claim = { 0 };
		if (!scan_parse_mapping(line, &mapping, &claim))
			continue;
		struct witness witness = { reading->pid, 0, mapping.start, mapping.end,
					   clock_wall() };
		struct sighting *sighting = sight(prober->scope, &claim, &witness);
		if (sighting)
			take_sighting(prober, sighting);
	}
}

static void scan(struct prober *prober)
{
	int64_t began = clock_monotonic();
	adopt_named(prober);
	scan_all(scan_maps, prober);
	for (struct slot *slot = prober->slots; slot < prober->slots + CALLS_MAX_LIBRARIES; slot++)
		if (slot->seen < began - KEEP_UNMAPPED)
			release(prober, slot);
	prober->last_scan = clock_monotonic();
}

static void follow(void *context, uint64_t cookie)
{
	struct prober *prober = context;
	for (size_t i = 0; i < CALLS_MAX_LIBRARIES; i++) {
		struct library *library = prober->slots[i].library;
		if (library && library->serial == cookie >> CALLS_ADDRESS_BITS)
			library_follow(library, &prober->tools, cookie & CALLS_ADDRESS_MASK);
	}
	prober->last_work = clock_monotonic();
}

static void follow_tail_calls(struct prober *prober)
{
	calls_take_targets(prober->tools.program, follow, prober);
	for (size_t i = 0; i < CALLS_MAX_LIBRARIES; i++) {
		struct library *library = prober->slots[i].library;
		struct error err;
		if (library && !library_attach_later(library, &prober->tools, &err))
			log_every(MINUTE, LOG_LEVEL_WARNING, "calls of %s are not timed: %s",
				  library->path, err.text);
	}
}

static void release_all(struct prober *prober)
{
	for (size_t i = 0; i < CALLS_MAX_LIBRARIES; i++)
		release(prober, &prober->slots[i]);
}

// False when it is to end.
static bool turn(struct prober *prober)
{
	struct pollfd watched[] = { { prober->wake, POLLIN },
				    { calls_targets_fd(prober->tools.program), POLLIN } };
	poll(watched, ARRAY_SIZE(watched), CHECK_PERIOD / MILLISECOND);
	eventfd_read(prober->wake, &(eventfd_t){ 0 });
	int64_t now = clock_monotonic(), since_scan = now - prober->last_scan;
	pthread_mutex_lock(&prober->lock);
	sighting_list sightings = prober->sightings;
	prober->sightings = (sighting_list){ 0 };
	bool ending = prober->ending, paused = prober->paused;
	bool scans =
		!paused && since_scan >= (prober->wants_scan ? LEAST_BETWEEN_SCANS : KEEP_UNMAPPED);
	prober->wants_scan &= !scans;
	pthread_mutex_unlock(&prober->lock);

	vec_each(sighting, &sightings)
		ending || paused ? free(*sighting) : take_sighting(prober, *sighting);
	vec_free(&sightings);
	if (ending)
		return false;
	if (paused)
		release_all(prober);
	release_changed(prober);
	follow_tail_calls(prober);
	if (scans)
		scan(prober);
	if (now - prober->last_work > PARSER_IDLE)
		library_tools_rest(&prober->tools);
	publish(prober);
	return true;
}

static void *run(void *context)
{
	struct prober *prober = context;
	while (turn(prober))
		continue;
	release_all(prober);
	library_tools_deinit(&prober->tools);
	return NULL;
}

struct prober *prober_create(const struct trace_scope *scope, struct calls_program *program,
			     struct pins *pins, struct error *err)
{
	struct prober *prober = mem_zeroed(1, sizeof(*prober));
	*prober = (struct prober){ scope,
				   pins,
				   .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .tools = { &scope->choice, program, { pins_opener(pins) } },
				   .last_scan = clock_monotonic() - LEAST_BETWEEN_SCANS };
	if ((prober->wake >= 0 || error_set(err, errno, "eventfd: %m")) &&
	    thread_start(&prober->thread, "prober", run, prober, err))
		return prober;
	fd_release(&prober->wake);
	free(prober);
	return NULL;
}

bool prober_destroy(struct prober *prober)
{
	if (!prober)
		return true;
	pthread_mutex_lock(&prober->lock);
	prober->ending = true;
	pthread_mutex_unlock(&prober->lock);
	wake(prober);
	struct timespec deadline = clock_to_timespec(clock_monotonic() + END_PATIENCE);
	if (pthread_clockjoin_np(prober->thread, NULL, CLOCK_MONOTONIC, &deadline) != 0)
		return false;
	close(prober->wake);
	free(prober);
	return true;
}

void prober_mapped(struct prober *prober, const struct file_claim *claim,
		   const struct witness *witness)
{
	struct sighting *sighting = sight(prober->scope, claim, witness);
	if (!sighting)
		return;
	pthread_mutex_lock(&prober->lock);
	if (prober->sightings.count < MAX_SIGHTINGS) {
		vec_push(&prober->sightings, sighting);
	} else {
		prober->wants_scan = true;
		free(sighting);
	}
	pthread_mutex_unlock(&prober->lock);
	wake(prober);
}

void prober_rescan(struct prober *prober)
{
	pthread_mutex_lock(&prober->lock);
	prober->wants_scan = true;
	pthread_mutex_unlock(&prober->lock);
	wake(prober);
}

void prober_set_paused(struct prober *prober, bool paused)
{
	pthread_mutex_lock(&prober->lock);
	prober->paused = paused;
	pthread_mutex_unlock(&prober->lock);
	wake(prober);
}

struct prober_stats prober_stats(struct prober *prober)
{
	pthread_mutex_lock(&prober->lock);
	struct prober_stats stats = prober->stats;
	pthread_mutex_unlock(&prober->lock);
	return stats;
}
