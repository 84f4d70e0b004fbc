#include "agent/export/export.h"

#include "agent/export/output.h"
#include "agent/export/uploader.h"
#include "base/log.h"

// Profiles that wait for the disk job. The newest two wait whatever their size.
#define MAX_WAITING 256
#define MAX_WAITING_BYTES (32 * MIB)

struct batch {
	VEC(struct profile *) profiles; // Oldest first.
	size_t bytes;
	uint64_t overflow; // How many were dropped from it.
};

struct exporter {
	struct loop *loop;
	struct workers *workers;
	struct output_dir *output; // Or NULL.
	struct tally output_tally; // As of the last turn.
	VEC(struct uploader *) uploaders;

	struct job disk;
	struct batch waiting, storing; // The disk job has the second while it is busy.
	uint64_t overflow; // Of all batches.

	void (*done)(void *context, bool kept); // Set once it is finishing.
	void *done_context;
	bool draining;
	struct loop_timer finished;
};

static void batch_deinit(struct batch *batch)
{
	vec_each(profile, &batch->profiles)
		profile_destroy(*profile);
	vec_free(&batch->profiles);
	*batch = (struct batch){ 0 };
}

static void count_overflow(struct exporter *exporter, uint64_t count)
{
	vec_each(uploader, &exporter->uploaders)
		uploader_count_overload(*uploader, count);
	if (exporter->output)
		output_dir_count_lost(exporter->output, DROP_OVERLOAD, count, NULL);
}

static void run_turn(void *context)
{
	struct exporter *exporter = context;
	if (exporter->storing.overflow)
		count_overflow(exporter, exporter->storing.overflow);
	vec_each(profile, &exporter->storing.profiles) {
		struct encoding encoding = { .profile = *profile };
		vec_each(uploader, &exporter->uploaders)
			uploader_store(*uploader, &encoding);
		if (exporter->output)
			output_dir_store(exporter->output, &encoding);
		buf_deinit(&encoding.bytes);
	}
	batch_deinit(&exporter->storing);
	vec_each(uploader, &exporter->uploaders)
		uploader_work(*uploader);
}

// Starts whatever can start now. Every event on the loop ends here.
static void advance(void *context)
{
	struct exporter *exporter = context;
	if (exporter->disk.busy)
		return;
	bool wanted = exporter->waiting.profiles.count > 0;
	if (exporter->done && !wanted && !exporter->draining) {
		exporter->draining = true;
		vec_each(uploader, &exporter->uploaders)
			uploader_drain(*uploader);
	}
	bool drained = exporter->draining;
	vec_each(uploader, &exporter->uploaders) {
		wanted |= uploader_wants_turn(*uploader);
		drained &= uploader_is_drained(*uploader);
	}
	if (wanted) {
		exporter->storing = exporter->waiting;
		exporter->waiting = (struct batch){ 0 };
		vec_each(uploader, &exporter->uploaders)
			uploader_begin_turn(*uploader);
		workers_submit(exporter->workers, &exporter->disk);
	} else if (drained) {
		loop_schedule(exporter->loop, &exporter->finished, 0);
	}
}

static void end_turn(void *context)
{
	struct exporter *exporter = context;
	if (exporter->output)
		exporter->output_tally = output_dir_tally(exporter->output);
	vec_each(uploader, &exporter->uploaders)
		uploader_end_turn(*uploader);
	advance(exporter);
}

static void report_finished(void *context)
{
	struct exporter *exporter = context;
	bool kept = !exporter->output_tally.lost;
	vec_each(uploader, &exporter->uploaders) {
		struct tally tally = uploader_tally(*uploader);
		kept &= !tally.lost && !tally.memory_bytes;
		if (tally.memory_bytes)
			log_error("snapshots for the %s are lost: they could be neither delivered "
				  "nor written to the spool",
				  tally.destination);
		else if (tally.waiting)
			log_warning("snapshots left in the spool for the next run: %llu",
				    (unsigned long long)tally.waiting);
	}
	exporter->done(exporter->done_context, kept);
}

static bool open_destinations(struct exporter *exporter, const struct export_config *config,
			      int state_dir, struct error *err)
{
	if (config->output) {
		exporter->output = output_dir_create(config->output, config->output_size, err);
		if (!exporter->output)
			return error_wrap(err, "--output");
		exporter->output_tally = output_dir_tally(exporter->output);
	}
	if (config->collector) {
		struct uploader_host host = { exporter->loop, exporter->workers, state_dir, advance,
					      exporter };
		struct uploader *uploader =
			uploader_create(&collector_receiver, config->collector, config, host, err);
		if (!uploader)
			return false;
		vec_push(&exporter->uploaders, uploader);
	}
	return true;
}

struct exporter *exporter_create(const struct export_config *config, int state_dir,
				 struct loop *loop, struct workers *workers, struct error *err)
{
	struct exporter *exporter = mem_zeroed(1, sizeof(*exporter));
	exporter->loop = loop;
	exporter->workers = workers;
	exporter->disk = (struct job){ run_turn, end_turn, exporter };
	exporter->finished = (struct loop_timer){ report_finished, exporter };
	if (open_destinations(exporter, config, state_dir, err))
		return exporter;
	exporter_destroy(exporter);
	return NULL;
}

void exporter_destroy(struct exporter *exporter)
{
	if (!exporter)
		return;
	loop_cancel(exporter->loop, &exporter->finished);
	vec_each(uploader, &exporter->uploaders)
		uploader_destroy(*uploader);
	vec_free(&exporter->uploaders);
	output_dir_destroy(exporter->output);
	batch_deinit(&exporter->waiting);
	free(exporter);
}

void exporter_append_destinations(const struct exporter *exporter, struct buf *out)
{
	size_t before = out->size;
	vec_each(uploader, &exporter->uploaders)
		buf_printf(out, "%sthe %s", out->size > before ? " and " : "",
			   uploader_tally(*uploader).destination);
	if (exporter->output)
		buf_printf(out, "%sthe folder of --output", out->size > before ? " and " : "");
}

static size_t first_to_drop(const struct batch *batch)
{
	for (size_t i = 0; i < batch->profiles.count; i++)
		if (batch->profiles.items[i]->kind == PROFILE_COPY)
			return i;
	return 0;
}

void exporter_submit(struct exporter *exporter, struct profile *profile)
{
	if (!exporter->output && !exporter->uploaders.count) {
		profile_destroy(profile);
		return;
	}
	struct batch *waiting = &exporter->waiting;
	vec_push(&waiting->profiles, profile);
	waiting->bytes += profile_bytes(profile);
	while (waiting->profiles.count > MAX_WAITING ||
	       (waiting->profiles.count > 2 && waiting->bytes > MAX_WAITING_BYTES)) {
		size_t at = first_to_drop(waiting);
		waiting->bytes -= profile_bytes(waiting->profiles.items[at]);
		profile_destroy(waiting->profiles.items[at]);
		vec_remove(&waiting->profiles, at, 1);
		waiting->overflow++;
		exporter->overflow++;
	}
	advance(exporter);
}

void exporter_finish(struct exporter *exporter, void (*done)(void *context, bool kept),
		     void *context)
{
	exporter->done = done;
	exporter->done_context = context;
	advance(exporter);
}

void exporter_write_metrics(struct exporter *exporter, struct buf *out)
{
	VEC(struct tally) tallies = { 0 };
	vec_each(uploader, &exporter->uploaders)
		vec_push(&tallies, uploader_tally(*uploader));
	if (exporter->output)
		vec_push(&tallies, exporter->output_tally);
	// The tallies lag behind these while the disk job is stuck.
	vec_each(tally, &tallies)
		tally->dropped[DROP_OVERLOAD] = exporter->overflow;
	tally_write_metrics(tallies.items, tallies.count, out);
	vec_free(&tallies);
}
