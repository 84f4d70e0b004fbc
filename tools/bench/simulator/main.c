// Sends a made-up fleet's snapshots to a collector, or writes them into a store or as files.
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/file.h"
#include "base/units.h"
#include "net/client.h"
#include "profile/snapshot.h"
#include "profile/stretches.h"
#include "tools/bench/simulator/model.h"
#include "tools/collector/store/engine.h"

#define SENDERS 32 // Uploads that may be under way at once.
#define INTERVAL (10 * SECOND)

static const char usage[] =
	"Usage: perfsnap-simulator RECORDING.snap PART... [FLAGS]\n"
	"           (--collector URL | --data DIR | --clickhouse URL | --output DIR)\n\n"
	"Makes each node's snapshots for each PART, which is FROM,TO or FROM,TO,coarse, in "
	"durations\n"
	"after --since. Coarse ones are as long as a rollup, and their samples have no times. One\n"
	"that ends in the future is sent when it is due. After each part it prints totals, as "
	"JSON.\n";

struct run {
	const char *collector, *output;
	int64_t nodes, services, stacks, since;
	struct model *model;
	struct store *store;
	stretch_list windows; // Of the part at hand.
	bool coarse;
	_Atomic int64_t next, outcomes, failures, samples, bytes, delay;
};

static void count_outcome(void *context, bool added, const struct error *err)
{
	struct run *run = context;
	run->failures += !added;
	run->outcomes++;
	if (err)
		log_every(SECOND, LOG_LEVEL_ERROR, "%s", err->text);
}

// Without a client it writes a file. Their names sort by time, and then by node.
static bool deliver(struct run *run, struct client *client, const struct profile *snapshot,
		    struct error *err)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	if (!snapshot_encode(snapshot, &file, err))
		return false;
	run->bytes += (int64_t)file.size;
	if (!client) {
		SCOPED(fd_release) int dir = file_open_private_dir(run->output, err);
		SCOPED(mem_release)
		char *name = mem_printf("%019" PRId64 "-%s.snap", snapshot->start,
					profile_label_value(snapshot, snapshot->labels, "host"));
		return dir >= 0 && file_publish(dir, name, file.data, file.size, 0600, false, err);
	}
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
	for (int64_t at; (at = run->next++) < (int64_t)run->windows.count * run->nodes;) {
		struct stretch window = run->windows.items[at / run->nodes];
		struct timespec due = clock_to_timespec(window.end);
		clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &due, NULL);
		SCOPED(profile_release)
		struct profile *snapshot = model_snapshot(run->model, (unsigned)(at % run->nodes),
							  window.start, window.end, run->coarse);
		uint64_t samples = 0;
		vec_each(sample, &snapshot->samples)
			samples += sample->count;
		run->samples += (int64_t)samples;
		// A store wants only the size of a regular snapshot's file, to bound what waits.
		if (run->store)
			store_submit(run->store, snapshot,
				     &(struct buf){ .size = 32 * snapshot->samples.count },
				     clock_wall(), count_outcome, run);
		else if (!deliver(run, client, snapshot, &err))
			count_outcome(run, false, &err);
		int64_t delay = clock_wall() - snapshot->end, worst = run->delay;
		while (delay > worst && !atomic_compare_exchange_weak(&run->delay, &worst, delay))
			continue;
	}
	return NULL;
}

static bool plan_part(struct run *run, const char *part, struct error *err)
{
	SCOPED(mem_release) char *text = mem_string(part);
	char *rest = text, *first = strsep(&rest, ","), *second = strsep(&rest, ",");
	int64_t from, to;
	if (!second || (rest && strcmp(rest, "coarse") != 0))
		return error_set(err, EINVAL, "%s is neither FROM,TO nor FROM,TO,coarse", part);
	if (!units_parse_duration(first, &from, err) || !units_parse_duration(second, &to, err))
		return false;
	run->coarse = rest;
	run->windows.count = 0;
	for (from += run->since, to += run->since; from + INTERVAL <= to;) {
		int64_t length = INTERVAL;
		for (int tier = 0; run->coarse && engine_width(tier) <= HOUR; tier++)
			if (from % engine_width(tier) == 0 && from + engine_width(tier) <= to)
				length = engine_width(tier);
		vec_push(&run->windows, (struct stretch){ from, from + length });
		from += length;
	}
	return true;
}

static bool run_part(struct run *run, struct error *err)
{
	pthread_t threads[SENDERS];
	size_t count = 0;
	run->next = run->outcomes = 0;
	while (count < (run->collector ? SENDERS : 2) &&
	       !pthread_create(&threads[count], NULL, work, run))
		count++;
	while (count)
		pthread_join(threads[--count], NULL);
	while (run->store && run->outcomes < (int64_t)run->windows.count * run->nodes)
		usleep(1000);
	if (run->failures)
		return error_set(err, EIO, "%" PRId64 " snapshots were not stored",
				 (int64_t)run->failures);
	if (run->store && (!store_roll_up(run->store, clock_wall(), err) ||
			   !store_prune(run->store, clock_wall(), &(bool){ false }, err)))
		return false;
	printf("{\"samples\":%" PRId64 ",\"stacks\":%zu,\"bytes\":%" PRId64
	       ",\"worst_delay\":%" PRId64 "}\n",
	       (int64_t)run->samples, model_stacks_seen(run->model),
	       run->store ? store_status(run->store).bytes : (int64_t)run->bytes,
	       (int64_t)run->delay);
	return fflush(stdout) == 0 || error_set(err, errno, "write standard output: %m");
}

static bool simulate(struct run *run, const text_list *operands, struct store_config *config,
		     struct error *err)
{
	SCOPED(buf_deinit) struct buf file = { 0 };
	if (!file_read(AT_FDCWD, operands->items[0], SNAPSHOT_MAX_BYTES, &file, err))
		return false;
	SCOPED(profile_release)
	struct profile *recording = snapshot_decode(file.data, file.size, GIB, err);
	config->rollup_delay = 0;
	bool ok = recording &&
		  (run->model = model_create(recording, (unsigned)run->services,
					     (unsigned)run->stacks, err)) &&
		  (run->collector || run->output || (run->store = store_open(config, err)));
	for (size_t i = 1; ok && i < operands->count; i++)
		ok = plan_part(run, operands->items[i], err) && run_part(run, err);
	store_close(run->store);
	model_destroy(run->model);
	vec_free(&run->windows);
	return ok;
}

int main(int argc, char **argv)
{
	struct run run = { .nodes = 50, .services = 200, .stacks = 5500 };
	const char *since = "now";
	struct store_config config;
	store_config_init(&config, NULL);
	const struct option_spec flags[] = {
		{ "collector", OPTION_TEXT, &run.collector, "URL", "upload to this collector" },
		{ "output", OPTION_TEXT, &run.output, "DIR", "write a file for each snapshot" },
		{ "nodes", OPTION_INTEGER, &run.nodes, "N", "each with 16 half-busy CPUs", 1,
		  100000 },
		{ "services", OPTION_INTEGER, &run.services, "N", "in the fleet", 1, 10000 },
		{ "stacks", OPTION_INTEGER, &run.stacks, "N", "of each service", 1, 100000 },
		{ "since", OPTION_TEXT, &since, "T", "what parts are counted from" },
		{ 0 },
	};
	SCOPED(options_deinit)
	struct options options = { usage, { flags, config.table, config.clickhouse.table } };
	int status;
	if (!options_parse(&options, argc, argv, &status))
		return status;
	int places = !!run.collector + !!run.output + (config.folder || config.clickhouse.url);
	if (options.operands.count < 2 || places != 1) {
		log_error("name a recording, a part, and one place for the snapshots (see --help)");
		return EXIT_USAGE;
	}
	struct error err;
	if (!units_parse_time(since, clock_wall(), &run.since, &err)) {
		log_error("--since: %s", err.text);
		return EXIT_USAGE;
	}
	run.since -= run.since % INTERVAL;
	if (simulate(&run, &options.operands, &config, &err))
		return EXIT_SUCCESS;
	log_error("%s", err.text);
	return EXIT_FAILURE;
}
