#include "agent/export/export.h"

#include "agent/export/output.h"
#include "agent/export/uploader.h"
#include "base/log.h"
#include "profile/snapshot.h"

// Profiles that wait for the disk job. The newest two wait whatever their size.
#define MAX_WAITING 256
#define MAX_WAITING_BYTES (32 * MIB)

// How many were dropped for want of room.
struct overflow {
	uint64_t regular, copies;
};

struct batch {
	VEC(struct encoding) profiles; // Oldest first.
	size_t bytes;
	struct overflow overflow;
};

struct exporter {
	struct loop *loop;
	struct workers *workers;
	struct workers *senders; // A thread for each backend, so that none can hold up other work.
	struct output_dir *output; // Or NULL.
	struct tally output_tally; // As of the last turn.
	VEC(struct uploader *) uploaders;

	struct job disk;
	struct batch waiting, storing; // The disk job has the second while it is busy.
	struct overflow overflow; // Of all batches.

	void (*done)(void *context, bool kept); // Set once it is finishing.
	void *done_context;
	bool draining;
	struct loop_timer finished;
};

static void discard(struct encoding *encoding)
{
	profile_destroy(encoding->profile);
	buf_deinit(&encoding->bytes);
}

static void batch_deinit(struct batch *batch)
{
	vec_each(encoding, &batch->profiles)
		discard(encoding);
	vec_free(&batch->profiles);
	*batch = (struct batch){ 0 };
}

static uint64_t overflow_for(struct overflow overflow, const struct uploader *uploader)
{
	return overflow.regular + (uploader_takes_copies(uploader) ? overflow.copies : 0);
}

static void count_overflow(struct exporter *exporter, struct overflow overflow)
{
	vec_each(uploader, &exporter->uploaders)
		if (overflow_for(overflow, *uploader))
			uploader_count_overload(*uploader, overflow_for(overflow, *uploader));
	if (exporter->output && overflow.regular + overflow.copies)
		output_dir_count_lost(exporter->output, DROP_OVERLOAD,
				      overflow.regular + overflow.copies, NULL);
}

static void run_turn(void *context)
{
	struct exporter *exporter = context;
	count_overflow(exporter, exporter->storing.overflow);
	vec_each(encoding, &exporter->storing.profiles) {
		vec_each(uploader, &exporter->uploaders)
			uploader_store(*uploader, encoding);
		if (exporter->output)
			output_dir_store(exporter->output, encoding);
		buf_deinit(&encoding->bytes);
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
				  tally.title);
		else if (tally.waiting)
			log_warning(
				"snapshots left in the spool for the next run: %llu, for the %s",
				(unsigned long long)tally.waiting, tally.title);
	}
	exporter->done(exporter->done_context, kept);
}

static bool add_uploader(struct exporter *exporter, const struct receiver *receiver,
			 const struct backend *backend, const struct export_config *config,
			 int state_dir, struct error *err)
{
	struct uploader_host host = { exporter->loop,
				      backend ? exporter->senders : exporter->workers, state_dir,
				      advance, exporter };
	struct uploader *uploader = uploader_create(receiver, backend, config, host, err);
	if (uploader)
		vec_push(&exporter->uploaders, uploader);
	return uploader;
}

static bool open_backends(struct exporter *exporter, const struct export_config *config,
			  int state_dir, struct error *err)
{
	const struct backend *pyroscope = &config->backends[BACKEND_PYROSCOPE];
	const struct backend *parca = &config->backends[BACKEND_PARCA];
	const struct backend *otlp = &config->backends[BACKEND_OTLP];
	const struct {
		const struct receiver *receiver;
		const struct backend *backend;
		bool used;
	} rows[] = {
		{ &pyroscope_receiver, pyroscope, pyroscope->url },
		{ &parca_receiver, parca, parca->url },
		{ &otlp_profiles_receiver, otlp, otlp->url && otlp->signals != OTLP_ONLY_METRICS },
		{ &otlp_metrics_receiver, otlp, otlp->url && otlp->signals != OTLP_ONLY_PROFILES },
	};
	unsigned count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		count += rows[i].used;
	if (count && !(exporter->senders = workers_create(exporter->loop, count, err)))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (rows[i].used && !add_uploader(exporter, rows[i].receiver, rows[i].backend,
						  config, state_dir, err))
			return false;
	return true;
}

static bool open_destinations(struct exporter *exporter, const struct export_config *config,
			      int state_dir, struct error *err)
{
	if (config->output) {
		exporter->output = output_dir_create(config->output, config->output_size, err);
		if (!exporter->output)
			return error_wrap(err, "--output");
		exporter->output_tally = output_dir_tally(exporter->output);
		if (config->output_flamegraphs)
			output_dir_keep_flamegraphs(exporter->output, config->output_flamegraphs);
	}
	if (config->collector &&
	    !add_uploader(exporter, &collector_receiver, NULL, config, state_dir, err))
		return false;
	return open_backends(exporter, config, state_dir, err);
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
	workers_destroy(exporter->senders);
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
		if (uploader_takes_copies(*uploader))
			buf_printf(out, "%sthe %s", out->size > before ? " and " : "",
				   uploader_tally(*uploader).title);
	if (exporter->output)
		buf_printf(out, "%sthe folder of --output", out->size > before ? " and " : "");
}

static size_t first_to_drop(const struct batch *batch)
{
	for (size_t i = 0; i < batch->profiles.count; i++)
		if (batch->profiles.items[i].profile->kind == PROFILE_COPY)
			return i;
	return 0;
}

void exporter_submit(struct exporter *exporter, struct profile *profile, const struct buf *snapshot)
{
	if (!exporter->output && !exporter->uploaders.count) {
		profile_destroy(profile);
		return;
	}
	struct batch *waiting = &exporter->waiting;
	struct encoding encoding = { profile };
	if (snapshot && snapshot->size) {
		encoding.encode = snapshot_encode;
		buf_append(&encoding.bytes, snapshot->data, snapshot->size);
	}
	vec_push(&waiting->profiles, encoding);
	waiting->bytes += profile_bytes(profile);
	while (waiting->profiles.count > MAX_WAITING ||
	       (waiting->profiles.count > 2 && waiting->bytes > MAX_WAITING_BYTES)) {
		size_t at = first_to_drop(waiting);
		bool copy = waiting->profiles.items[at].profile->kind == PROFILE_COPY;
		waiting->bytes -= profile_bytes(waiting->profiles.items[at].profile);
		discard(&waiting->profiles.items[at]);
		vec_remove(&waiting->profiles, at, 1);
		++*(copy ? &waiting->overflow.copies : &waiting->overflow.regular);
		++*(copy ? &exporter->overflow.copies : &exporter->overflow.regular);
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
	// The tallies lag behind the overflow while the disk job is stuck.
	struct overflow overflow = exporter->overflow;
	vec_each(uploader, &exporter->uploaders) {
		struct tally tally = uploader_tally(*uploader);
		tally.dropped[DROP_OVERLOAD] = overflow_for(overflow, *uploader);
		vec_push(&tallies, tally);
	}
	if (exporter->output) {
		struct tally tally = exporter->output_tally;
		tally.dropped[DROP_OVERLOAD] = overflow.regular + overflow.copies;
		vec_push(&tallies, tally);
	}
	tally_write_metrics(tallies.items, tallies.count, out);
	vec_free(&tallies);
}
