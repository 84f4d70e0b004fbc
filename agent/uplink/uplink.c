#include "agent/uplink/uplink.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "agent/export/backoff.h"
#include "agent/export/config.h"
#include "agent/uplink/answers.h"
#include "agent/uplink/identity.h"
#include "base/hash.h"
#include "base/metrics.h"
#include "base/workers.h"

#define LONGEST_WAIT (25 * SECOND) // Under the 30 s and 60 s that proxies usually allow.
#define SHORTEST_WAIT SECOND
#define POLLS_TO_WAIT_LONGER 100
#define REPLY_MARGIN (10 * SECOND)
#define LEAST_BETWEEN_EMPTY_POLLS (500 * MILLISECOND)
#define MAX_ORDERS_BYTES (8 * MIB)
#define MAX_TAKEN 1024
#define TAKEN_MARGIN (10 * SECOND)
#define TIME_TO_SETTLE (100 * MILLISECOND) // For perf to end.

// An order that has been obeyed. Any of several collectors may offer it again until `until`.
struct taken {
	int64_t id, until;
};

struct uplink {
	struct trigger *trigger;
	struct pause *pause;
	struct client *client;
	struct answers *answers;
	pthread_t thread;
	bool started;
	int stop; // An eventfd.
	atomic_bool connected;
	_Atomic uint64_t orders;

	// The thread's own.
	json_t *poll; // The next request's body.
	VEC(struct taken) taken;
	int64_t wait, number;
	unsigned failures, successes;
};

static void obey(struct uplink *uplink, int64_t id, int64_t patience, json_t *parameters)
{
	struct trigger_caller caller = answers_caller(uplink->answers, id, patience);
	struct trigger_request request = { 0 };
	struct error err;
	int64_t now = clock_wall();
	bool ok = true;
	const char *key;
	json_t *value;
	json_object_foreach(parameters, key, value)
		ok = ok &&
		     trigger_request_set(&request, key,
					 json_is_string(value) ? json_string_value(value) : "", now,
					 &err);
	uplink->orders++;
	if (!ok || !trigger_request_check(&request, &err) ||
	    !trigger_ask(uplink->trigger, &request, caller, &err))
		caller.answer(caller.context, NULL, &err);
}

static bool is_taken(const struct uplink *uplink, int64_t id)
{
	vec_each(taken, &uplink->taken)
		if (taken->id == id)
			return true;
	return false;
}

static void remember(struct uplink *uplink, int64_t id, int64_t patience)
{
	if (uplink->taken.count == MAX_TAKEN)
		vec_remove(&uplink->taken, 0, 1);
	vec_push(&uplink->taken, (struct taken){ id, clock_monotonic() + TAKEN_MARGIN +
							     MIN(MAX(patience, 0), DAY) });
}

static json_t *list_taken(struct uplink *uplink, int64_t now)
{
	json_t *ids = json_array();
	size_t kept = 0;
	vec_each(taken, &uplink->taken) {
		if (taken->until < now)
			continue;
		json_array_append_new(ids, json_integer(taken->id));
		uplink->taken.items[kept++] = *taken;
	}
	uplink->taken.count = kept;
	return ids;
}

// *count is of the things that were new.
static bool take_orders(struct uplink *uplink, struct client_reply *reply, size_t *count,
			struct error *err)
{
	json_auto_t *root = json_loads(buf_text(&reply->body), 0, NULL);
	json_t *orders = json_object_get(root, "orders"), *pause = json_object_get(root, "pause");
	if (!json_is_array(orders))
		return error_set(err, EPROTO, "the reply of %s is not a list of orders",
				 client_name(uplink->client));
	if (pause && !pause_obey(uplink->pause, pause, err))
		return false;
	*count = pause != NULL;
	for (size_t i = 0; i < json_array_size(orders); i++) {
		json_int_t id, patience;
		json_t *parameters;
		if (json_unpack(json_array_get(orders, i), "{s:I, s:I, s:o}", "id", &id, "patience",
				&patience, "parameters", &parameters) < 0 ||
		    is_taken(uplink, id))
			continue;
		remember(uplink, id, patience);
		++*count;
		obey(uplink, id, patience, parameters);
	}
	return true;
}

// Returns how long it asks to be held. One that is answered at once tells whether there is a
// collector.
static int64_t prepare_poll(struct uplink *uplink, int64_t now)
{
	struct pause_report pause = pause_report(uplink->pause);
	int64_t wait = !uplink->connected ? 0 : pause.settled ? uplink->wait : TIME_TO_SETTLE;
	json_object_update_new(uplink->poll,
			       json_pack("{s:I, s:I, s:o, s:s, s:b}", "number",
					 (json_int_t)++uplink->number, "wait", (json_int_t)wait,
					 "taken", list_taken(uplink, now), "pause", pause.stamp,
					 "paused", pause.stopped));
	return wait;
}

// Returns how long to rest before the next.
static int64_t poll_once(struct uplink *uplink)
{
	int64_t began = clock_monotonic(), wait = prepare_poll(uplink, began);
	SCOPED(mem_release) char *body = json_dumps(uplink->poll, JSON_COMPACT);
	struct client_request request = { "/api/v1/uplink/poll",
					  .content_type = "application/json",
					  .body = body,
					  .body_size = body ? strlen(body) : 0,
					  .stall = wait + REPLY_MARGIN,
					  .max_reply = MAX_ORDERS_BYTES };
	SCOPED(client_reply_deinit) struct client_reply reply = { 0 };
	struct error err;
	size_t count = 0;
	bool ok = client_send(uplink->client, &request, &reply, &err) &&
		  client_reply_check(uplink->client, &reply, &err) &&
		  take_orders(uplink, &reply, &count, &err);
	int64_t took = clock_monotonic() - began;
	uplink->connected = ok;
	if (ok) {
		// Only a poll that could be held shows that the way is clear.
		uplink->failures = wait ? 0 : uplink->failures;
		if (++uplink->successes % POLLS_TO_WAIT_LONGER == 0)
			uplink->wait = MIN(uplink->wait * 2, LONGEST_WAIT);
		if (!pause_report(uplink->pause).settled)
			return TIME_TO_SETTLE;
		return wait && !count ? LEAST_BETWEEN_EMPTY_POLLS - took : 0;
	}
	// The uploads say so when the collector cannot be reached, and an older one lacks the
	// route.
	log_debug("poll for triggers: %s", err.text);
	bool cut_short = wait && took > SHORTEST_WAIT && reply.status != 503;
	if (!cut_short) {
		// A collector that is stopping asks for a pause, but is usually back at once.
		int64_t asked = uplink->failures++ ? MIN(reply.retry_after, BACKOFF_MAX) : 0;
		return backoff_delay(uplink->failures, asked);
	}
	// Something on the way may allow less time than the poll took.
	uplink->wait = MAX(MIN(took, wait) / 2, SHORTEST_WAIT);
	uplink->successes = 0;
	return backoff_delay(1, 0);
}

static void *keep_polling(void *context)
{
	struct uplink *uplink = context;
	struct pollfd stop = { uplink->stop, POLLIN };
	for (int64_t pause = 0; poll(&stop, 1, (int)(MAX(pause, 0) / MILLISECOND)) <= 0;)
		pause = poll_once(uplink);
	return NULL;
}

static bool start(struct uplink *uplink, const struct config *config, struct error *err)
{
	const struct export_config *export = config->export;
	uint64_t random;
	random_bytes(&random, sizeof(random));
	json_int_t session = (json_int_t)(random >> 11) + 1;
	uplink->poll =
		json_pack("{s:I, s:s, s:o, s:o}", "session", session, "version", PERFSNAP_VERSION,
			  "labels", identity_labels(config), "addresses", identity_addresses());
	if ((uplink->stop = eventfd(0, EFD_CLOEXEC)) < 0)
		return error_set(err, errno, "eventfd: %m");
	uplink->started =
		(uplink->client = client_create(export->collector, &export->client, err)) &&
		(uplink->answers =
			 answers_create(export->collector, &export->client, session, err)) &&
		thread_start(&uplink->thread, "uplink", keep_polling, uplink, err);
	return uplink->started;
}

struct uplink *uplink_create(const struct config *config, struct trigger *trigger,
			     struct pause *pause, struct error *err)
{
	struct uplink *uplink = mem_zeroed(1, sizeof(*uplink));
	uplink->trigger = trigger;
	uplink->pause = pause;
	uplink->stop = -1;
	uplink->wait = LONGEST_WAIT;
	if (!config->export->collector || config->no_uplink || start(uplink, config, err))
		return uplink;
	uplink_destroy(uplink);
	return NULL;
}

void uplink_destroy(struct uplink *uplink)
{
	if (!uplink)
		return;
	if (uplink->started) {
		eventfd_write(uplink->stop, 1);
		client_cancel(uplink->client);
		pthread_join(uplink->thread, NULL);
	}
	answers_destroy(uplink->answers);
	client_destroy(uplink->client);
	json_decref(uplink->poll);
	vec_free(&uplink->taken);
	fd_release(&uplink->stop);
	free(uplink);
}

void uplink_write_metrics(const struct uplink *uplink, struct buf *out)
{
	if (!uplink || !uplink->started)
		return;
	metrics_gauge(out, "perfsnap_agent_uplink_connected",
		      "1 while the collector can send triggers.", uplink->connected);
	metrics_counter(out, "perfsnap_agent_uplink_orders_total",
			"Triggers that the collector sent.", (double)uplink->orders);
}
