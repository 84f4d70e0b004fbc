#include "agent/gpu/poller.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "agent/gpu/gpu.h"
#include "agent/gpu/plugin.h"
#include "agent/gpu/sources.h"
#include "base/clock.h"
#include "base/text.h"

#define ABSENT_RETRY (30 * SECOND)

struct history {
	bool answered; // Then an absence is a passing failure, as during a GPU's reset.
	int64_t absent_until;
};

struct poller {
	const struct perfsnap_source *source;
	struct gpu_outlet *outlet;
	struct gpu_shared *shared;
	void *state;
	struct history histories[GPU_ALL_DEVICES + 1][PERFSNAP_MAX_PROBES];
};

static void announce(struct gpu_shared *shared, struct gpu_call call, const char *name)
{
	text_copy(call.name, sizeof(call.name), name ? name : "a counter");
	shared->call = call;
	shared->progress++;
}

static int32_t open_by(struct poller *poller, enum gpu_way way)
{
	const struct perfsnap_source *source = poller->source;
	announce(poller->shared, (struct gpu_call){ GPU_OPENING, way }, "");
	return (way == GPU_WAY_FALLBACK ? source->open_fallback
					: source->open)(&poller->outlet->host, &poller->state);
}

static int32_t read_by(struct poller *poller, uint32_t device, uint32_t probe, enum gpu_way way)
{
	const struct perfsnap_source *source = poller->source;
	announce(poller->shared, (struct gpu_call){ GPU_READING, way, device, probe },
		 source->probes[probe].name);
	return (way == GPU_WAY_FALLBACK ? source->read_fallback : source->read)(
		poller->state, device == GPU_ALL_DEVICES ? PERFSNAP_NO_DEVICE : device, probe);
}

static void read_probe(struct poller *poller, uint32_t device, uint32_t probe, int64_t now)
{
	struct gpu_shared *shared = poller->shared;
	const struct gpu_device_cautions *cautions = &shared->cautions.devices[device];
	struct history *history = &poller->histories[device][probe];
	if (now < history->absent_until ||
	    (cautions->resting >> probe & 1 && now < cautions->rest_end))
		return;
	int32_t first = PERFSNAP_ABSENT, second = PERFSNAP_ABSENT;
	if (!poller->source->read_fallback)
		first = read_by(poller, device, probe, GPU_WAY_ONLY);
	else if (!(cautions->by_fallback >> probe & 1))
		first = read_by(poller, device, probe, GPU_WAY_FIRST);
	if (first != PERFSNAP_OK && poller->source->read_fallback)
		second = read_by(poller, device, probe, GPU_WAY_FALLBACK);

	if (second == PERFSNAP_OK)
		shared->counts.by_fallback++;
	if (first == PERFSNAP_OK || second == PERFSNAP_OK)
		history->answered = true;
	else if (first == PERFSNAP_ABSENT && second == PERFSNAP_ABSENT && !history->answered)
		history->absent_until = now + ABSENT_RETRY;
	else
		shared->counts.failed++;
}

// One pass over the probes of a rate.
struct round {
	bool frequent;
	int64_t period, due;
	uint32_t next_probe;
};

// If the round is due, asks every device its next probe. Rounds that were missed are not made up.
static bool advance(struct poller *poller, struct round *round)
{
	int64_t now = clock_monotonic();
	if (now < round->due)
		return false;
	uint32_t probe = round->next_probe++;
	if (probe >= poller->source->probe_count) {
		// On multiples of the period, so that the two rates share their wake-ups.
		round->due = (now / round->period + 1) * round->period;
		round->next_probe = 0;
		return false;
	}
	uint32_t flags = poller->source->probes[probe].flags;
	if (((flags & PERFSNAP_PROBE_FREQUENT) != 0) != round->frequent)
		return true;
	poller->outlet->frequent = round->frequent;
	if (flags & PERFSNAP_PROBE_ONCE) {
		read_probe(poller, GPU_ALL_DEVICES, probe, now);
		return true;
	}
	uint32_t count = MIN(poller->shared->device_count, PERFSNAP_MAX_DEVICES);
	for (uint32_t device = 0; device < count; device++)
		read_probe(poller, device, probe, now);
	return true;
}

static sigset_t stop_signals(void)
{
	sigset_t stop;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	return stop;
}

static void poll_until_told(struct poller *poller)
{
	sigset_t stop = stop_signals();
	struct round frequent = { true, poller->shared->settings.frequent_period };
	struct round other = { false, poller->shared->settings.period };
	struct timespec nap;
	do {
		// Firmware can be slow to answer, so utilization goes between the other probes.
		do {
			while (advance(poller, &frequent))
				continue;
		} while (advance(poller, &other));
		announce(poller->shared, (struct gpu_call){ GPU_IDLE }, "");
		int64_t left = MIN(frequent.due, other.due) - clock_monotonic();
		nap = clock_to_timespec(MAX(left, 0));
	} while (sigtimedwait(&stop, NULL, &nap) < 0);
}

int gpu_poll(const struct perfsnap_source *source, struct gpu_outlet *outlet)
{
	SCOPED(mem_release) struct poller *poller = mem_zeroed(1, sizeof(*poller));
	poller->source = source;
	poller->outlet = outlet;
	poller->shared = outlet->shared;

	int32_t status = PERFSNAP_FAILED;
	if (!source->open_fallback)
		status = open_by(poller, GPU_WAY_ONLY);
	else if (!poller->shared->cautions.open_by_fallback)
		status = open_by(poller, GPU_WAY_FIRST);
	if (status == PERFSNAP_ABSENT)
		return GPU_EXIT_ABSENT;
	if (status != PERFSNAP_OK && source->open_fallback)
		status = open_by(poller, GPU_WAY_FALLBACK);
	if (status != PERFSNAP_OK)
		return GPU_EXIT_FAILED;
	poller->shared->opened = true;
	poll_until_told(poller);
	if (source->close)
		source->close(poller->state);
	return EXIT_SUCCESS;
}

static bool check_option(const struct perfsnap_source *source, const char *key, struct error *err)
{
	SCOPED(buf_deinit) struct buf known = { 0 };
	for (const char *const *option = source->options; option && *option; option++) {
		if (strcmp(*option, key) == 0)
			return true;
		buf_printf(&known, "%s%s", known.size ? ", " : ", only ", *option);
	}
	return error_set(err, EINVAL, "it has no option \"%s\"%s", key, buf_text(&known));
}

static const struct perfsnap_source *find_source(const struct gpu_settings *settings,
						 struct error *err)
{
	if (settings->builtin)
		return gpu_builtins[settings->builtin - 1]->source;
	const struct perfsnap_source *source = gpu_plugin_load(settings->plugin, err);
	for (const char *at = settings->options; source && *at;) {
		if (!check_option(source, at, err))
			return NULL;
		at += strlen(at) + 1;
		at += strlen(at) + 1;
	}
	return source;
}

int gpu_child_main(int argc, char **argv)
{
	(void)argv; // It names the source, for whoever lists the processes.
	struct stat file;
	struct gpu_shared *shared = MAP_FAILED;
	if (argc == 3 && fstat(GPU_SHARED_FD, &file) == 0 && file.st_size == sizeof(*shared))
		shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED,
			      GPU_SHARED_FD, 0);
	if (shared == MAP_FAILED) {
		log_error("the role \"%s\" is only for the agent to start", GPU_CHILD_ROLE);
		return EXIT_USAGE;
	}
	close(GPU_SHARED_FD);
	prctl(PR_SET_NAME, "perfsnap-gpu");
	prctl(PR_SET_DUMPABLE, 0); // Aborts are expected, and should leave no core files.
	// SIGTERM is taken only between calls, when the library holds no lock.
	sigset_t stop = stop_signals();
	sigprocmask(SIG_BLOCK, &stop, NULL);

	static struct gpu_outlet outlet; // A source's threads may run until the process ends.
	gpu_outlet_init(&outlet, shared);
	announce(shared, (struct gpu_call){ GPU_OPENING, GPU_WAY_ONLY }, "");
	struct error err;
	const struct perfsnap_source *source = find_source(&shared->settings, &err);
	if (source)
		return gpu_poll(source, &outlet);
	outlet.host.explain(&outlet.host, err.text);
	return GPU_EXIT_ABSENT;
}
