// Sends a made-up fleet's snapshots to a collector, or writes them straight into a store.
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/file.h"
#include "base/units.h"
#include "net/client.h"
#include "profile/snapshot.h"
#include "tools/bench/simulator/model.h"
#include "tools/collector/store.h"

#define SENDERS 32 // Uploads that may be under way at once.

static const char usage[] =
	"Usage: perfsnap-simulator RECORDING.snap (--collector URL | --data DIR) [FLAGS]\n\n"
	"Makes each node's snapshots from --since until --for later. One that ends in the future "
	"is\n"
	"sent when it is due. At the end it prints what it has done, as JSON.\n";

struct run {
	const char *collector;
	int64_t nodes, interval, length, services, stacks, since;
	bool coarse;
	struct model *model;
	struct store *store;
	_Atomic int64_t next, samples, bytes, outcomes, failures, delay;
};

static void count_outcome(void *context, bool added, const struct error *err)
{
	struct run *run = context;
	run->failures += !added;
	run->outcomes++;
	if (err)
		log_every(SECOND, LOG_LEVEL_ERROR, "%s", err->text);
}

static bool upload(struct run *run, struct client *client, const struct profile *snapshot,
		   struct error *err)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	if (!snapshot_encode(snapshot, &file, err))
		return false;
	run->bytes += (int64_t)file.size;
	struct client_request request = { "/api/v1/snapshots",
					  .content_type = SNAPSHOT_CONTENT_TYPE, .body = file.data,
					  .body_size = file.size };
	return client_send(client, &request, &reply, err) &&
	       client_reply_check(client, &reply, err);
}

static void *work(void *context)
{
	struct run *run = context;
	struct error err;
	SCOPED(client_release)
	struct client *client = run->collector ? client_create(run->collector, NULL, &err) : NULL;
	if (run->collector && !client) {
		count_outcome(run, false, &err);
		return NULL;
	}
	for (int64_t at; (at = run->next++) < run->length / run->interval * run->nodes;) {
		int64_t start = run->since + at / run->nodes * run->interval;
		struct timespec due = clock_to_timespec(start + run->interval);
		clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &due, NULL);
		SCOPED(profile_release)
		struct profile *snapshot =
			model_snapshot(run->model, (unsigned)(at % run->nodes), start,
				       start + run->interval, run->coarse);
		uint64_t samples = 0;
		vec_each(sample, &snapshot->samples)
			samples += sample->count;
		run->samples += (int64_t)samples;
		// A store wants only the size of a regular snapshot's file, to bound what waits.
		if (!client)
			store_submit(run->store, snapshot,
				     &(struct buf){ .size = 32 * snapshot->samples.count },
				     clock_wall(), count_outcome, run);
		else if (!upload(run, client, snapshot, &err))
			count_outcome(run, false, &err);
		int64_t delay = clock_wall() - snapshot->end, worst = run->delay;
		while (delay > worst && !atomic_compare_exchange_weak(&run->delay, &worst, delay))
			continue;
	}
	return NULL;
}

static bool simulate(struct run *run, struct store_config *config, struct error *err)
{
	config->rollup_delay = 0;
	if (!run->collector && !(run->store = store_open(config, err)))
		return false;
	pthread_t threads[SENDERS];
	size_t count = 0;
	while (count < (run->collector ? SENDERS : 2) &&
	       !pthread_create(&threads[count], NULL, work, run))
		count++;
	while (count)
		pthread_join(threads[--count], NULL);
	if (run->store) {
		while (run->outcomes < run->length / run->interval * run->nodes)
			usleep(1000);
		bool ok = store_roll_up(run->store, clock_wall(), err);
		store_close(run->store);
		if (!ok)
			return false;
	}
	printf("{\"samples\":%" PRId64 ",\"stacks\":%zu,\"uploaded_bytes\":%" PRId64
	       ",\"worst_delay\":%" PRId64 "}\n",
	       (int64_t)run->samples, model_stacks_seen(run->model), (int64_t)run->bytes,
	       (int64_t)run->delay);
	return !run->failures ||
	       error_set(err, EIO, "%" PRId64 " snapshots were not stored", (int64_t)run->failures);
}

static bool begin(struct run *run, const char *path, const char *since, struct store_config *config,
		  struct error *err)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	if (!units_parse_time(since, clock_wall(), &run->since, err) ||
	    !file_read(AT_FDCWD, path, SNAPSHOT_MAX_BYTES, &file, err))
		return false;
	run->since -= run->since % MIN(run->interval, 10 * SECOND);
	SCOPED(profile_release)
	struct profile *recording = snapshot_decode(file.data, file.size, GIB, err);
	run->model = recording ? model_create(recording, (unsigned)run->services,
					      (unsigned)run->stacks, err)
			       : NULL;
	bool ok = run->model && simulate(run, config, err);
	model_destroy(run->model);
	return ok;
}

int main(int argc, char **argv)
{
	struct run run = { NULL, 50, 10 * SECOND, 5 * MINUTE, 200, 5500 };
	const char *since = "now";
	struct store_config config;
	store_config_init(&config, NULL);
	const struct option_spec flags[] = {
		{ "collector", OPTION_TEXT, &run.collector, "URL", "upload to this collector" },
		{ "nodes", OPTION_INTEGER, &run.nodes, "N", "each with 16 half-busy CPUs", 1,
		  100000 },
		{ "services", OPTION_INTEGER, &run.services, "N", "in the fleet", 1, 10000 },
		{ "stacks", OPTION_INTEGER, &run.stacks, "N", "of each service", 1, 100000 },
		{ "since", OPTION_TEXT, &since, "T", "the start of the first snapshots" },
		{ "for", OPTION_DURATION, &run.length, "D", "how much time they cover", SECOND },
		{ "interval", OPTION_DURATION, &run.interval, "D", "the length of each", SECOND,
		  DAY },
		{ "coarse", OPTION_SWITCH, &run.coarse, NULL,
		  "add up like samples, without times" },
		{ 0 },
	};
	SCOPED(options_deinit)
	struct options options = { usage, { flags, config.table, config.clickhouse.table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	if (options.operands.count != 1 ||
	    !run.collector == !(config.folder || config.clickhouse.url)) {
		log_error("name a recording, and either a collector or a store (see --help)");
		return EXIT_USAGE;
	}
	struct error err;
	if (begin(&run, options.operands.items[0], since, &config, &err))
		return EXIT_SUCCESS;
	log_error("%s", err.text);
	return EXIT_FAILURE;
}
