#include "agent/gpu/poller.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "agent/gpu/gpu.h"
#include "agent/gpu/sources.h"
#include "base/clock.h"
#include "base/text.h"

#define ABSENT_RETRY (30 * SECOND)

struct history {
	bool answered; // Then an absence is a passing failure, as during a GPU's reset.
	int64_t absent_until;
};

struct poller {
	struct gpu_host host; // First, so that the callbacks can find the rest.
	const struct gpu_source_ops *ops;
	struct gpu_shared *shared;
	void *state;
	uint32_t device_count;
	bool frequent; // Of the probe being read.
	struct history histories[GPU_MAX_DEVICES][GPU_MAX_PROBES];
};

static uint32_t declare(struct gpu_host *host, const struct perfsnap_metric *metric,
			const char *const *labels)
{
	struct poller *poller = (struct poller *)host;
	struct gpu_shared *shared = poller->shared;
	struct gpu_series_info info = { .cumulative = metric->flags != 0,
					.frequent = poller->frequent };
	text_copy(info.name, sizeof(info.name), metric->name);
	text_copy(info.unit, sizeof(info.unit), metric->unit);
	text_copy(info.help, sizeof(info.help), metric->help);
	for (size_t used = 0; *labels; labels++) {
		size_t size = strlen(*labels) + 1;
		if (size >= sizeof(info.labels) - used)
			return 0;
		memcpy(info.labels + used, *labels, size);
		used += size;
	}
	uint32_t count = shared->series_count;
	if (count >= GPU_MAX_SERIES)
		return 0;
	shared->series[count] = info;
	shared->series_count = count + 1;
	return count + 1;
}

static void emit(struct gpu_host *host, uint32_t series, double value)
{
	struct gpu_shared *shared = ((struct poller *)host)->shared;
	uint32_t head = shared->head;
	if (!series || head - shared->tail >= GPU_RING_READINGS) {
		shared->counts.dropped++;
		return;
	}
	// Stamped after the driver has answered, so that a slow answer cannot miss its snapshot.
	shared->ring[head % GPU_RING_READINGS] =
		(struct gpu_reading){ clock_monotonic(), value, series };
	shared->head = head + 1;
}

static void explain(struct gpu_host *host, const char *text)
{
	struct gpu_shared *shared = ((struct poller *)host)->shared;
	text_copy(shared->explanation, sizeof(shared->explanation), text);
}

static void announce(struct gpu_shared *shared, struct gpu_call call, const char *name)
{
	text_copy(call.name, sizeof(call.name), name);
	shared->call = call;
	shared->progress++;
}

static enum gpu_status open_by(struct poller *poller, enum gpu_way way)
{
	announce(poller->shared, (struct gpu_call){ GPU_OPENING, way }, "");
	return poller->ops->open(&poller->host, way, &poller->state, &poller->device_count);
}

static enum gpu_status read_by(struct poller *poller, uint32_t device, uint32_t probe,
			       enum gpu_way way)
{
	announce(poller->shared, (struct gpu_call){ GPU_READING, way, device, probe },
		 poller->ops->probes[probe].name);
	return poller->ops->read(poller->state, device, probe, way);
}

static void read_probe(struct poller *poller, uint32_t device, uint32_t probe, int64_t now)
{
	struct gpu_shared *shared = poller->shared;
	const struct gpu_device_cautions *cautions = &shared->cautions.devices[device];
	struct history *history = &poller->histories[device][probe];
	if (now < history->absent_until ||
	    (cautions->resting >> probe & 1 && now < cautions->rest_end))
		return;
	enum gpu_status first = GPU_ABSENT, second = GPU_ABSENT;
	if (!(cautions->by_fallback >> probe & 1))
		first = read_by(poller, device, probe, GPU_WAY_FIRST);
	if (first != GPU_OK)
		second = read_by(poller, device, probe, GPU_WAY_FALLBACK);

	if (second == GPU_OK)
		shared->counts.by_fallback++;
	if (first == GPU_OK || second == GPU_OK)
		history->answered = true;
	else if (first == GPU_ABSENT && second == GPU_ABSENT && !history->answered)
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
	if (probe >= MIN(poller->ops->probe_count, GPU_MAX_PROBES)) {
		// On multiples of the period, so that the two rates share their wake-ups.
		round->due = (now / round->period + 1) * round->period;
		round->next_probe = 0;
		return false;
	}
	poller->frequent = round->frequent;
	if ((poller->ops->probes[probe].frequent != 0) == round->frequent)
		for (uint32_t device = 0; device < poller->device_count; device++)
			read_probe(poller, device, probe, now);
	return true;
}

static void poll_until_told(struct poller *poller, const sigset_t *stop)
{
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
	} while (sigtimedwait(stop, NULL, &nap) < 0);
}

int gpu_poll(const struct gpu_source_ops *ops, struct gpu_shared *shared)
{
	// SIGTERM is taken only between calls, when the library holds no lock.
	sigset_t stop;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);

	SCOPED(mem_release) struct poller *poller = mem_zeroed(1, sizeof(*poller));
	poller->host = (struct gpu_host){ shared->settings.library, shared->cautions.restarted,
					  declare, emit, explain };
	poller->ops = ops;
	poller->shared = shared;

	enum gpu_status status = GPU_FAILED;
	if (!shared->cautions.open_by_fallback)
		status = open_by(poller, GPU_WAY_FIRST);
	if (status == GPU_ABSENT)
		return GPU_EXIT_ABSENT;
	if (status != GPU_OK && open_by(poller, GPU_WAY_FALLBACK) != GPU_OK)
		return EXIT_FAILURE;
	poller->device_count = MIN(poller->device_count, GPU_MAX_DEVICES);
	shared->device_count = poller->device_count;
	poll_until_told(poller, &stop);
	ops->close(poller->state);
	return EXIT_SUCCESS;
}

int gpu_child_main(int argc, char **argv)
{
	const struct gpu_source_ops *ops = NULL;
	for (int source = 0; argc == 3 && source < GPU_SOURCE_COUNT; source++)
		if (strcmp(argv[2], gpu_sources[source]->name) == 0)
			ops = gpu_sources[source];
	struct stat file;
	struct gpu_shared *shared = MAP_FAILED;
	if (ops && fstat(GPU_SHARED_FD, &file) == 0 && file.st_size == sizeof(*shared))
		shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED,
			      GPU_SHARED_FD, 0);
	if (shared == MAP_FAILED) {
		log_error("the role \"%s\" is only for the agent to start", GPU_CHILD_ROLE);
		return EXIT_USAGE;
	}
	close(GPU_SHARED_FD);
	prctl(PR_SET_NAME, "perfsnap-gpu");
	prctl(PR_SET_DUMPABLE, 0); // Aborts are expected, and should leave no core files.
	return gpu_poll(ops, shared);
}
