// Takes requests in, on their callers' threads.
#include <errno.h>
#include <sys/eventfd.h>

#include "agent/trigger/milliseconds.h"
#include "agent/trigger/state.h"
#include "base/text.h"
#include "base/units.h"

// Each has its own limit, so that requests that take long cannot keep the others out.
#define MAX_FORWARD 128
#define MAX_BACKWARD 256

#define NAME_HOST_BYTES 128

void ticket_destroy(struct ticket *ticket)
{
	if (!ticket)
		return;
	selector_destroy(ticket->selector);
	free(ticket->name);
	free(ticket->reason);
	free(ticket->off_cpu_notice);
	buf_deinit(&ticket->burst_notice);
	free(ticket);
}

static struct ticket *ticket_create(struct trigger_caller caller, const char *select,
				    struct error *err)
{
	struct ticket *ticket = mem_zeroed(1, sizeof(*ticket));
	*ticket = (struct ticket){ caller, .bytes = -1 };
	if (!select || (ticket->selector = selector_create(select, err)))
		return ticket;
	err->code = EINVAL;
	free(ticket);
	return NULL;
}

static void set_window(struct ticket *ticket, int64_t since, int64_t until, int64_t wall_offset)
{
	ticket->window = (struct history_cursor){ MAX(since, 1), until, wall_offset };
	ticket->start = since - wall_offset;
	ticket->end = until - wall_offset;
}

static bool place_window(struct ticket *ticket, const struct trigger_request *r, int64_t now,
			 struct error *err)
{
	int64_t offset = windows_wall_offset(), wall = millisecond_ceiling(now + offset);
	int64_t until = r->until ? r->until : wall + r->forward;
	int64_t last = r->last || r->forward ? r->last : TRIGGER_DEFAULT_LAST;
	int64_t since = r->since ? r->since : (r->until ? r->until : wall) - last;
	if (since >= until)
		return error_set(err, EINVAL, "since is in the future: this host's time is %s",
				 units_time(wall).text);
	if (until - wall > TRIGGER_MAX_FORWARD)
		return error_set(err, EINVAL, "until is more than %s ahead of this host's time, %s",
				 units_duration(TRIGGER_MAX_FORWARD).text, units_time(wall).text);
	set_window(ticket, since, until, offset);
	// Such times were read off snapshots or logs, so they mean the times that were stamped.
	if (r->since || r->until)
		ticket->window.wall_offset = 0;
	ticket->forward = until > wall;
	return true;
}

static bool is_serving(const struct trigger *t, struct error *err)
{
	return t->phase == TRIGGER_SERVING ||
	       error_set(err, EAGAIN, "the agent is %s",
			 t->phase == TRIGGER_STARTING ? "not recording yet" : "ending");
}

static bool has_room(const struct trigger *t, bool forward, struct error *err)
{
	int count = 0, limit = forward ? MAX_FORWARD : MAX_BACKWARD;
	vec_each(ticket, &t->tickets)
		count += (*ticket)->forward == forward;
	return count < limit ||
	       error_set(err, EBUSY, "%d requests that look %s are waiting, which is the limit",
			 limit, forward ? "forward" : "back");
}

// With the lock, which it releases. Takes the ticket.
static bool conclude(struct trigger *t, struct ticket *ticket, bool taken)
{
	if (taken) {
		vec_push(&t->tickets, ticket);
		eventfd_write(t->news.fd, 1);
	} else {
		t->outcomes[OUTCOME_REFUSED]++;
		ticket_destroy(ticket);
	}
	pthread_mutex_unlock(&t->lock);
	return taken;
}

bool trigger_ask(struct trigger *t, const struct trigger_request *request,
		 struct trigger_caller caller, struct error *err)
{
	int64_t now = clock_monotonic();
	struct ticket *ticket = trigger_request_check(request, err)
					? ticket_create(caller, request->select, err)
					: NULL;
	pthread_mutex_lock(&t->lock);
	if (!ticket || !place_window(ticket, request, now, err) || !is_serving(t, err) ||
	    !has_room(t, ticket->forward, err))
		return conclude(t, ticket, false);
	ticket->keep = request->name != NULL;
	ticket->name = request->name ? mem_string(request->name) : NULL;
	ticket->reason = request->reason ? mem_string(request->reason) : NULL;
	ticket->off_cpu = request->off_cpu;
	ticket->asked = request->off_cpu ? now : 0;
	if (request->frequency)
		ticket->burst = burst_grant(&t->bursts, request->frequency, request->forward, now,
					    &ticket->burst_notice);
	t->bursts_granted += ticket->burst.end > now;
	return conclude(t, ticket, true);
}

static void discard(void *context, struct profile *profile, const struct error *err)
{
	(void)context;
	if (!profile)
		log_warning("take a snapshot: %s", err->text);
	profile_destroy(profile);
}

bool trigger_keep(struct trigger *t, const char *source, int64_t last, const char *reason,
		  struct error *err)
{
	SCOPED(buf_deinit) struct buf name = { 0 };
	buf_printf(&name, "%s-", source);
	text_append_clean(&name, t->config->host, strnlen(t->config->host, NAME_HOST_BYTES));
	buf_puts(&name, "-");
	struct units_text time = units_time(clock_wall());
	for (const char *at = time.text; *at; at++)
		if (*at != '-' && *at != ':')
			buf_append(&name, at, 1);
	struct trigger_request request = { last, .name = buf_text(&name), .reason = reason };
	return trigger_ask(t, &request, (struct trigger_caller){ discard }, err);
}

bool trigger_start_span(struct trigger *t, const char *name, const char *key, struct error *err)
{
	if (!trigger_check_text("name", name, TRIGGER_MAX_NAME, err))
		return false;
	if (strlen(key) > TRIGGER_MAX_REASON)
		return error_set(err, EINVAL, "key is longer than the limit of %d bytes",
				 TRIGGER_MAX_REASON);
	pthread_mutex_lock(&t->lock);
	bool started =
		is_serving(t, err) && spans_start(t->spans, name, key, clock_monotonic(), err);
	pthread_mutex_unlock(&t->lock);
	return started;
}

bool trigger_stop_span(struct trigger *t, const char *key, const char *select,
		       struct trigger_caller caller, struct error *err)
{
	struct ticket *ticket = ticket_create(caller, select, err);
	// The span ends and its ticket appears at once, or its history could be let go in between.
	pthread_mutex_lock(&t->lock);
	int64_t start, now = clock_monotonic(), offset = windows_wall_offset();
	if (!ticket || !is_serving(t, err) || !has_room(t, false, err) ||
	    !spans_stop(t->spans, key, now, &start, &ticket->name, err))
		return conclude(t, ticket, false);
	set_window(ticket, millisecond_floor(start + offset), millisecond_ceiling(now + offset + 1),
		   offset);
	return conclude(t, ticket, true);
}
