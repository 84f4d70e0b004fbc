#include "agent/export/uploader.h"

#include <errno.h>

#include "agent/export/attempt.h"
#include "agent/export/backoff.h"
#include "base/log.h"

// A whole upload may take this many times --upload-timeout, so a trickle cannot hold it for ever.
#define TIMEOUTS_PER_UPLOAD 20
// Up to this many failures in a row are blamed on suspect snapshots, and not on the server.
#define MAX_SUSPECT_FAILURES 5
#define MIN_LOG_PERIOD (10 * SECOND)
#define MAX_REPLY (4 * MIB) // As OTLP suggests.

enum stage {
	STAGE_IDLE,
	STAGE_SENDING, // The network job has the attempt.
	STAGE_ANSWERED, // The spool has yet to hear the verdict.
};

// What the loop asks of one turn of the disk job, and the answer.
struct turn {
	bool settle, claim, flush;
	bool claimed;
	int64_t due;
};

struct uploader {
	const struct receiver *receiver;
	const struct backend *backend; // NULL for the collector.
	text_list headers; // Ends with NULL.
	struct arena header_texts;
	struct uploader_host host;
	int64_t stall, drain_timeout;
	struct client *client;
	struct spool *spool;
	struct job network;
	struct attempt attempt;
	struct turn turn;

	// The rest is the loop's. Times are monotonic.
	struct loop_timer timer;
	enum stage stage;
	int64_t spool_due; // When the spool may next have something to send.
	int64_t pause_until, asked_until; // In all, and by Retry-After.
	unsigned failures; // In a row.
	bool failing;
	int logged_cause; // Of the failure that the log last told of; 0 once it is over.
	_Atomic int64_t next_log;
	int64_t deadline; // INT64_MAX until it drains.
	bool stopped, flushed;
	struct tally tally;
};

static void send_parcel(void *context)
{
	struct uploader *uploader = context;
	struct attempt *attempt = &uploader->attempt;
	const struct client_request request = {
		.path = uploader->receiver->path,
		.headers = uploader->headers.items,
		.content_type = uploader->receiver->content_type,
		.stall = uploader->stall,
		.timeout = uploader->stall * TIMEOUTS_PER_UPLOAD,
		.max_reply = uploader->backend ? MAX_REPLY : 0,
	};
	attempt_send(attempt, uploader->receiver, uploader->client, request);
	buf_deinit(&attempt->parcel.file);
}

static void note_answer(struct uploader *uploader)
{
	if (uploader->logged_cause)
		log_info("%s answers again", client_name(uploader->client));
	uploader->logged_cause = 0;
	uploader->failures = 0;
	uploader->failing = false;
}

static void pause_after_failure(struct uploader *uploader)
{
	int64_t retry_after = uploader->attempt.retry_after;
	uploader->pause_until = clock_monotonic() + backoff_delay(uploader->failures, retry_after);
	uploader->asked_until = retry_after ? uploader->pause_until : 0;
}

// OTLP allows no retry even where the request is not to blame. The pause then spares the backlog.
static void note_refusal(struct uploader *uploader)
{
	int status = uploader->attempt.cause;
	if (status == 200 || status == 400 || status == 413 || status == 422) {
		note_answer(uploader);
		return;
	}
	uploader->failures++;
	uploader->failing = true;
	pause_after_failure(uploader);
}

static void note_failure(struct uploader *uploader)
{
	const struct attempt *attempt = &uploader->attempt;
	// While some of it gets through each time, the pauses need not grow.
	uploader->failures = attempt->rest.size ? 1 : uploader->failures + 1;
	uploader->failing |= attempt->verdict != VERDICT_FAILED || !attempt->parcel.suspect ||
			     uploader->failures > MAX_SUSPECT_FAILURES;
	if (!uploader->failing) {
		log_every(10 * MINUTE, LOG_LEVEL_WARNING,
			  "a snapshot fails while others get through: %s; it stays in the spool",
			  attempt->why.text);
	} else if (attempt->cause != uploader->logged_cause &&
		   log_is_due(&uploader->next_log, MIN_LOG_PERIOD)) {
		const char *prefix = uploader->backend ? uploader->backend->client.flag_prefix : "";
		SCOPED(mem_release) char *hint = mem_printf(" (see --%stoken-file)", prefix);
		log_warning("cannot upload: %s%s; snapshots wait in the spool", attempt->why.text,
			    attempt->cause == 401 || attempt->cause == 403 ? hint : "");
		uploader->logged_cause = attempt->cause;
	}
	pause_after_failure(uploader);
}

static int64_t next_attempt(const struct uploader *uploader)
{
	return MAX(uploader->pause_until, uploader->spool_due);
}

static void set_timer(struct uploader *uploader)
{
	int64_t when = uploader->deadline;
	if (uploader->stage == STAGE_IDLE) {
		// While draining, there is no use in waiting for an attempt that would come too
		// late.
		uploader->stopped |= when != INT64_MAX && next_attempt(uploader) >= when;
		when = MIN(when, next_attempt(uploader));
	}
	if (uploader->stopped || when == INT64_MAX)
		loop_cancel(uploader->host.loop, &uploader->timer);
	else
		loop_schedule(uploader->host.loop, &uploader->timer, when);
}

static void on_sent(void *context)
{
	struct uploader *uploader = context;
	const struct attempt *attempt = &uploader->attempt;
	if (attempt->verdict == VERDICT_DELIVERED || attempt->verdict == VERDICT_PARTLY_REFUSED)
		note_answer(uploader);
	else if (attempt->verdict == VERDICT_REFUSED)
		note_refusal(uploader);
	else if (attempt->cause != -ECANCELED)
		note_failure(uploader);
	// With nobody listening and everything on disk, an exit need not wait.
	if (uploader->deadline != INT64_MAX && attempt->cause == -ECONNREFUSED &&
	    !uploader->tally.memory_bytes)
		uploader->stopped = true;
	uploader->stage = STAGE_ANSWERED;
	uploader->host.changed(uploader->host.context);
}

static void on_timer(void *context)
{
	struct uploader *uploader = context;
	if (clock_monotonic() >= uploader->deadline) {
		uploader->stopped = true;
		client_cancel(uploader->client);
	}
	uploader->host.changed(uploader->host.context);
}

struct uploader *uploader_create(const struct receiver *receiver, const struct backend *backend,
				 const struct export_config *config, struct uploader_host host,
				 struct error *err)
{
	struct uploader *uploader = mem_zeroed(1, sizeof(*uploader));
	uploader->receiver = receiver;
	uploader->host = host;
	uploader->stall = config->upload_timeout;
	uploader->drain_timeout = config->drain_timeout;
	uploader->network = (struct job){ send_parcel, on_sent, uploader };
	uploader->timer = (struct loop_timer){ on_timer, uploader };
	uploader->deadline = INT64_MAX;
	uploader->backend = backend;
	if (backend)
		backend_list_headers(backend, &uploader->headers, &uploader->header_texts);
	if (receiver->header)
		vec_push(&uploader->headers, receiver->header);
	vec_push(&uploader->headers, NULL);
	uploader->client = backend ? client_create(backend->url, &backend->client, err)
				   : client_create(config->collector, &config->client, err);
	struct spool_rules rules = { receiver->name, receiver->title, config->spool_size,
				     backend ? backend->max_age : 0, receiver->oldest_first };
	if (uploader->client)
		uploader->spool = spool_create(host.state_dir, rules, err);
	if (!uploader->spool) {
		uploader_destroy(uploader);
		return NULL;
	}
	uploader->tally = spool_tally(uploader->spool);
	if (uploader->tally.waiting)
		log_info("snapshots in the spool from an earlier run: %llu, for the %s",
			 (unsigned long long)uploader->tally.waiting, receiver->title);
	set_timer(uploader);
	return uploader;
}

void uploader_destroy(struct uploader *uploader)
{
	if (!uploader)
		return;
	loop_cancel(uploader->host.loop, &uploader->timer);
	buf_deinit(&uploader->attempt.parcel.file);
	buf_deinit(&uploader->attempt.rest);
	vec_free(&uploader->headers);
	arena_deinit(&uploader->header_texts);
	spool_destroy(uploader->spool);
	client_destroy(uploader->client);
	free(uploader);
}

bool uploader_takes_copies(const struct uploader *uploader)
{
	return !uploader->backend;
}

bool uploader_wants_turn(const struct uploader *uploader)
{
	if (uploader->stage != STAGE_IDLE)
		return uploader->stage == STAGE_ANSWERED;
	return uploader->stopped ? !uploader->flushed : clock_monotonic() >= next_attempt(uploader);
}

void uploader_begin_turn(struct uploader *uploader)
{
	bool free_to_send = uploader->stage != STAGE_SENDING;
	uploader->turn = (struct turn){
		.settle = uploader->stage == STAGE_ANSWERED,
		.claim = free_to_send && !uploader->stopped &&
			 clock_monotonic() >= uploader->pause_until,
		.flush = free_to_send && uploader->stopped,
	};
}

// Each request is in the spool by itself, so one that got through is never sent with a retry.
static bool store_requests(struct uploader *uploader, const struct profile *profile,
			   struct error *err)
{
	SCOPED(body_list_deinit) body_list bodies = { 0 };
	if (!uploader->receiver->split(profile, uploader->backend, &bodies, err))
		return false;
	vec_each(body, &bodies)
		spool_put(uploader->spool, body, 0, profile->start);
	return true;
}

static bool store_snapshot(struct uploader *uploader, struct encoding *encoding, struct error *err)
{
	if (!encoding_make(encoding, uploader->receiver->encode, spool_unreported(uploader->spool),
			   err))
		return false;
	spool_put(uploader->spool, &encoding->bytes, encoding->reports, encoding->profile->start);
	return true;
}

void uploader_store(struct uploader *uploader, struct encoding *encoding)
{
	struct error err;
	if (encoding->profile->kind == PROFILE_COPY && !uploader_takes_copies(uploader))
		return;
	if (uploader->backend ? !store_requests(uploader, encoding->profile, &err)
			      : !store_snapshot(uploader, encoding, &err))
		spool_count_lost(uploader->spool, DROP_ENCODING, 1, err.text);
}

void uploader_count_overload(struct uploader *uploader, uint64_t count)
{
	spool_count_lost(uploader->spool, DROP_OVERLOAD, count, NULL);
}

void uploader_work(struct uploader *uploader)
{
	struct turn *turn = &uploader->turn;
	struct attempt *attempt = &uploader->attempt;
	int64_t now = clock_monotonic();
	if (turn->settle) {
		if (attempt->rest.size)
			spool_replace(uploader->spool, &attempt->rest, attempt->parcel.time);
		buf_deinit(&attempt->rest);
		spool_settle(uploader->spool, attempt->verdict, attempt->why.text, now);
	}
	if (turn->claim)
		turn->claimed = spool_claim(uploader->spool, now, &attempt->parcel, &turn->due);
	if (turn->flush)
		spool_flush(uploader->spool);
}

void uploader_end_turn(struct uploader *uploader)
{
	const struct turn *turn = &uploader->turn;
	uploader->tally = spool_tally(uploader->spool);
	uploader->spool_due = turn->claim && !turn->claimed ? turn->due : 0;
	uploader->flushed = turn->flush;
	if (turn->settle)
		uploader->stage = STAGE_IDLE;
	if (turn->claimed) {
		uploader->stage = STAGE_SENDING;
		workers_submit(uploader->host.workers, &uploader->network);
	}
	set_timer(uploader);
}

void uploader_drain(struct uploader *uploader)
{
	uploader->deadline = clock_monotonic() + uploader->drain_timeout;
	uploader->pause_until = uploader->asked_until;
	uploader->failures = MIN(uploader->failures, 1);
	set_timer(uploader);
}

bool uploader_is_drained(const struct uploader *uploader)
{
	return uploader->flushed;
}

struct tally uploader_tally(const struct uploader *uploader)
{
	struct tally tally = uploader->tally;
	tally.failing = uploader->failing;
	return tally;
}
