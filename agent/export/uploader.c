#include "agent/export/uploader.h"

#include <errno.h>

#include "agent/export/backoff.h"
#include "base/log.h"

// A whole upload may take this many times --upload-timeout, so a trickle cannot hold it for ever.
#define TIMEOUTS_PER_UPLOAD 20
// Up to this many failures in a row are blamed on suspect snapshots, and not on the server.
#define MAX_SUSPECT_FAILURES 5
#define MIN_LOG_PERIOD (10 * SECOND)

struct attempt {
	struct parcel parcel;
	enum verdict verdict;
	int cause; // An HTTP status, or a negated errno.
	int64_t retry_after;
	struct error why;
};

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
		.content_type = uploader->receiver->content_type,
		.body = attempt->parcel.body,
		.body_size = attempt->parcel.size,
		.stall = uploader->stall,
		.timeout = uploader->stall * TIMEOUTS_PER_UPLOAD,
	};
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	if (client_send(uploader->client, &request, &reply, &attempt->why)) {
		attempt->verdict = uploader->receiver->judge(&reply);
		attempt->cause = reply.status;
		if (client_reply_check(uploader->client, &reply, &attempt->why))
			error_format(&attempt->why, EPROTO, "%s answered %d, but is no %s",
				     client_name(uploader->client), reply.status,
				     uploader->receiver->name);
	} else {
		bool unsent = attempt->why.code == ECONNREFUSED || attempt->why.code == ECANCELED;
		attempt->verdict = unsent ? VERDICT_UNAVAILABLE : VERDICT_FAILED;
		attempt->cause = -attempt->why.code;
	}
	attempt->retry_after = reply.retry_after;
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

static void note_failure(struct uploader *uploader)
{
	const struct attempt *attempt = &uploader->attempt;
	uploader->failures++;
	uploader->failing |= attempt->verdict != VERDICT_FAILED || !attempt->parcel.suspect ||
			     uploader->failures > MAX_SUSPECT_FAILURES;
	if (!uploader->failing) {
		log_every(10 * MINUTE, LOG_LEVEL_WARNING,
			  "a snapshot fails while others get through: %s; it stays in the spool",
			  attempt->why.text);
	} else if (attempt->cause != uploader->logged_cause &&
		   log_is_due(&uploader->next_log, MIN_LOG_PERIOD)) {
		log_warning("cannot upload: %s%s; snapshots wait in the spool", attempt->why.text,
			    attempt->cause == 401 ? " (see --token-file)" : "");
		uploader->logged_cause = attempt->cause;
	}
	int64_t delay = backoff_delay(uploader->failures, attempt->retry_after);
	uploader->pause_until = clock_monotonic() + delay;
	uploader->asked_until = attempt->retry_after ? uploader->pause_until : 0;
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
	if (attempt->verdict == VERDICT_DELIVERED || attempt->verdict == VERDICT_REFUSED)
		note_answer(uploader);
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

struct uploader *uploader_create(const struct receiver *receiver, const char *url,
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
	uploader->client = client_create(url, &config->client, err);
	if (uploader->client)
		uploader->spool =
			spool_create(host.state_dir, receiver->name, config->spool_size, err);
	if (!uploader->spool) {
		uploader_destroy(uploader);
		return NULL;
	}
	uploader->tally = spool_tally(uploader->spool);
	if (uploader->tally.waiting)
		log_info("snapshots in the spool from an earlier run: %llu",
			 (unsigned long long)uploader->tally.waiting);
	set_timer(uploader);
	return uploader;
}

void uploader_destroy(struct uploader *uploader)
{
	if (!uploader)
		return;
	loop_cancel(uploader->host.loop, &uploader->timer);
	buf_deinit(&uploader->attempt.parcel.file);
	spool_destroy(uploader->spool);
	client_destroy(uploader->client);
	free(uploader);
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

void uploader_store(struct uploader *uploader, struct encoding *encoding)
{
	struct error err;
	if (encoding_make(encoding, uploader->receiver->encode, spool_unreported(uploader->spool),
			  &err))
		spool_put(uploader->spool, &encoding->bytes, encoding->reports);
	else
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
	if (turn->settle)
		spool_settle(uploader->spool, attempt->verdict, attempt->why.text, now);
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
