// Sees requests through, on the loop: the rate, rotations, the history, and turns at the workers.
#include <sys/eventfd.h>

#include "agent/export/config.h"
#include "agent/trigger/milliseconds.h"
#include "agent/trigger/shelf.h"
#include "agent/trigger/state.h"
#include "base/metrics.h"

#define PREFIX "perfsnap_agent_"
#define SHORT_BYTES (512 * (int64_t)KIB) // Of history, that a short request reads at most.
#define LOOK_FOR_CALLERS (250 * MILLISECOND)

// What the waiting requests need, taken together.
struct needs {
	int64_t hold; // The earliest start.
	int64_t catch_up; // The earliest end that has passed and is not in the history.
	int64_t period, burst_end;
	int64_t next_look;
	bool off_cpu;
};

static void tend_burst(const struct ticket *ticket, int64_t now, struct needs *needs)
{
	if (ticket->burst.end <= now)
		return;
	needs->period = MIN(needs->period, ticket->burst.period);
	needs->burst_end = MAX(needs->burst_end, ticket->burst.end);
	needs->next_look = MIN(needs->next_look, ticket->burst.end);
}

// Loading the programs takes a moment, by which the window is put off. Returns whether it still is.
static bool awaits_off_cpu(const struct trigger *t, struct ticket *ticket)
{
	if (!ticket->asked || ticket->abandoned || t->phase == TRIGGER_ENDING)
		return false;
	struct off_cpu_status status = pipeline_off_cpu(t->pipeline);
	if (!status.on_since && !status.problem)
		return true;
	if (status.problem)
		ticket->off_cpu_notice = mem_printf("there is no off-CPU time: %s", status.problem);
	int64_t delay = millisecond_ceiling(MAX(status.on_since - ticket->asked, 0));
	if (ticket->start >= ticket->asked) {
		ticket->start += delay;
		ticket->window.since += delay;
	}
	ticket->end += delay;
	ticket->window.until += delay;
	ticket->asked = 0;
	return false;
}

static void offer(struct trigger *t, struct ticket *ticket)
{
	if (ticket->bytes < 0 && !ticket->abandoned)
		ticket->bytes = history_measure(t->history, &ticket->window);
	bool is_long = ticket->bytes > SHORT_BYTES && !ticket->abandoned;
	struct answer_lane *lane = &t->lanes[is_long ? LANE_LONG : LANE_SHORT];
	if (lane->ticket)
		return;
	lane->ticket = ticket;
	ticket->running = true;
	workers_submit(t->workers, &lane->job);
}

static void tend_ticket(struct trigger *t, struct ticket *ticket, int64_t now, struct needs *needs)
{
	needs->hold = MIN(needs->hold, ticket->start);
	if (ticket->running)
		return;
	if (!ticket->abandoned && ticket->caller.has_left &&
	    ticket->caller.has_left(ticket->caller.context)) {
		ticket->burst.end = 0;
		ticket->abandoned = !ticket->keep; // A named copy is wanted all the same.
	}
	tend_burst(ticket, now, needs);
	bool waiting = awaits_off_cpu(t, ticket);
	needs->off_cpu |= ticket->off_cpu && !ticket->abandoned && (waiting || ticket->end > now);
	if (waiting)
		needs->next_look = MIN(needs->next_look, now + LOOK_FOR_CALLERS);
	else if (ticket->abandoned || ticket->end <= t->covered)
		offer(t, ticket);
	else if (ticket->end <= now)
		needs->catch_up = MIN(needs->catch_up, ticket->end);
	else
		needs->next_look = MIN(needs->next_look, MIN(ticket->end, now + LOOK_FOR_CALLERS));
}

static struct needs tend_tickets(struct trigger *t, int64_t now)
{
	int64_t shortest = pipeline_shortest_period(t->pipeline);
	spans_expire(t->spans, now);
	pthread_mutex_lock(&t->lock);
	struct needs needs = { spans_stats(t->spans).earliest, INT64_MAX, INT64_MAX, now,
			       INT64_MAX };
	t->bursts.ring_hertz = shortest ? SECOND / shortest : 0;
	vec_each(ticket, &t->tickets)
		tend_ticket(t, *ticket, now, &needs);
	burst_release(&t->bursts, needs.burst_end);
	pthread_mutex_unlock(&t->lock);
	return needs;
}

// Every event on the loop ends here.
static void tend(void *context)
{
	struct trigger *t = context;
	struct needs needs = { INT64_MAX, INT64_MAX, INT64_MAX, 0, INT64_MAX };
	if (t->pipeline) {
		needs = tend_tickets(t, clock_monotonic());
		pipeline_set_burst(t->pipeline, needs.period == INT64_MAX ? 0 : needs.period);
		pipeline_set_off_cpu(t->pipeline, needs.off_cpu);
	}
	if (needs.catch_up != INT64_MAX)
		pipeline_catch_up(t->pipeline, needs.catch_up);
	if (needs.next_look != INT64_MAX)
		loop_schedule(t->loop, &t->timer, needs.next_look);
	// What is added while it tidies may belong to a span that has not started yet.
	int64_t hold = MIN(needs.hold - MILLISECOND, t->covered) + MILLISECOND;
	if (!t->tidying.busy &&
	    (t->untidy || (hold > t->hold && history_stats(t->history).held_bytes))) {
		t->untidy = false;
		t->hold = hold;
		workers_submit(t->workers, &t->tidying);
	}
	// No ticket is added once it is ending, so they can be counted without the lock.
	if (t->drained && !t->tickets.count && !t->tidying.busy) {
		void (*drained)(void *context) = t->drained;
		t->drained = NULL;
		drained(t->drained_context);
	}
}

static void on_news(void *context, uint32_t events)
{
	(void)events;
	struct trigger *t = context;
	eventfd_read(t->news.fd, &(eventfd_t){ 0 });
	tend(t);
}

static void tidy(void *context)
{
	struct trigger *t = context;
	history_tidy(t->history, t->hold);
}

static void run_lane(void *context)
{
	struct answer_lane *lane = context;
	ticket_answer(lane->trigger, lane->ticket);
}

static void leave_lane(void *context)
{
	struct answer_lane *lane = context;
	struct trigger *t = lane->trigger;
	struct ticket *ticket = lane->ticket;
	lane->ticket = NULL;
	pthread_mutex_lock(&t->lock);
	for (size_t i = 0; i < t->tickets.count; i++)
		if (t->tickets.items[i] == ticket)
			vec_remove(&t->tickets, i, 1);
	enum outcome failure = ticket->abandoned ? OUTCOME_ABANDONED : OUTCOME_FAILED;
	t->outcomes[ticket->failed ? failure : OUTCOME_ANSWERED]++;
	pthread_mutex_unlock(&t->lock);
	pipeline_excuse(t->pipeline, ticket->cpu);
	if (ticket->copy) {
		log_info("the snapshot \"%s\" goes to %s", ticket->name, t->destinations);
		exporter_submit(t->exporter, ticket->copy, NULL);
	}
	ticket_destroy(ticket);
	tend(t);
}

struct trigger *trigger_create(const struct config *config, struct spans *spans, struct loop *loop,
			       struct error *err)
{
	struct trigger *t = mem_zeroed(1, sizeof(*t));
	struct history_config history = { config->state_dir, config->history, config->history_size,
					  config->held_size, config_rules_checksum(config) };
	*t = (struct trigger){
		config,
		spans,
		history_create(&history),
		shelf_create(config->state_dir, (uint64_t)config->export->output_size),
		.loop = loop,
		.news = { eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), on_news, t },
		.timer = { tend, t },
		.tidying = { tidy, tend, t },
		.bursts = { config->frequency, config->max_frequency, config->max_burst }
	};
	for (int i = 0; i < LANE_COUNT; i++)
		t->lanes[i] = (struct answer_lane){ t, { run_lane, leave_lane, &t->lanes[i] } };
	pthread_mutex_init(&t->lock, NULL);
	if (loop_watch(loop, &t->news, EPOLLIN, err) &&
	    (t->workers = workers_create(loop, LANE_COUNT + 1, err)))
		return t;
	trigger_destroy(t);
	return NULL;
}

void trigger_destroy(struct trigger *t)
{
	if (!t)
		return;
	workers_destroy(t->workers);
	loop_cancel(t->loop, &t->timer);
	loop_unwatch(t->loop, &t->news);
	fd_release(&t->news.fd);
	history_destroy(t->history);
	shelf_destroy(t->shelf);
	free(t->destinations);
	vec_free(&t->tickets);
	pthread_mutex_destroy(&t->lock);
	free(t);
}

void trigger_begin(struct trigger *t, struct pipeline *pipeline, struct exporter *exporter)
{
	t->pipeline = pipeline;
	t->exporter = exporter;
	t->covered = clock_monotonic();
	SCOPED(buf_deinit) struct buf words = { 0 };
	exporter_append_destinations(exporter, &words);
	t->destinations = words.size ? mem_string(buf_text(&words)) : NULL;
	tend(t);
	pthread_mutex_lock(&t->lock);
	t->phase = TRIGGER_SERVING;
	pthread_mutex_unlock(&t->lock);
}

void trigger_encoded(struct trigger *t, const struct window *window, bool closed, struct buf bytes)
{
	int64_t offset = window->wall_offset;
	history_add(t->history,
		    (struct history_piece){ window->start + offset, window->end + offset, offset },
		    closed, bytes);
	t->covered = MAX(t->covered, window->end);
	t->untidy |= closed;
	tend(t);
}

void trigger_tend(struct trigger *t)
{
	tend(t);
}

void trigger_finish(struct trigger *t)
{
	int64_t now = clock_monotonic();
	pthread_mutex_lock(&t->lock);
	t->phase = TRIGGER_ENDING;
	vec_each(item, &t->tickets) {
		struct ticket *ticket = *item;
		if (ticket->running || !ticket->forward || ticket->end <= now)
			continue;
		int64_t end = MAX(now, ticket->start + 1);
		ticket->window.until -= ticket->end - end;
		ticket->end = end;
		ticket->cut_short = true;
	}
	pthread_mutex_unlock(&t->lock);
}

void trigger_drain(struct trigger *t, void (*done)(void *context), void *context)
{
	trigger_finish(t);
	t->covered = INT64_MAX;
	t->drained = done;
	t->drained_context = context;
	loop_schedule(t->loop, &t->timer, 0);
}

static void write_history(struct history_stats history, struct buf *out)
{
	metrics_gauge(out, PREFIX "history_seconds", "How far back the history reaches.",
		      history.start ? (double)(clock_wall() - history.start) / (double)SECOND : 0);
	metrics_gauge(out, PREFIX "history_bytes", "Its size on the disk.", history.bytes);
	metrics_gauge(out, PREFIX "history_held_bytes",
		      "What is kept beyond its limits, for open spans and waiting requests.",
		      history.held_bytes);
	metrics_gauge(out, PREFIX "history_memory_bytes", "What is not on the disk.",
		      history.memory_bytes);
	metrics_counter(out, PREFIX "history_failures_total", "Files that could not be written.",
			history.failures);
}

void trigger_write_metrics(struct trigger *t, struct buf *out)
{
	static const char *const names[OUTCOMES] = { "answered", "refused", "failed", "abandoned" };
	pthread_mutex_lock(&t->lock);
	metrics_header(out, PREFIX "triggers_total", "counter", "Requests for a snapshot.");
	for (int i = 0; i < OUTCOMES; i++)
		metrics_value(out, PREFIX "triggers_total",
			      (const char *const[]){ "outcome", names[i], NULL }, t->outcomes[i]);
	metrics_gauge(out, PREFIX "triggers_waiting", "Those not yet answered.", t->tickets.count);
	metrics_counter(out, PREFIX "bursts_total", "Requests that raised the rate.",
			t->bursts_granted);
	metrics_gauge(out, PREFIX "max_frequency_hertz", "The highest rate that a burst gets.",
		      MAX(MIN(t->bursts.ring_hertz, t->bursts.max_hertz), t->bursts.base_hertz));
	pthread_mutex_unlock(&t->lock);
	struct spans_stats spans = spans_stats(t->spans);
	metrics_gauge(out, PREFIX "spans_open", "Spans that are open.", spans.open);
	metrics_counter(out, PREFIX "spans_total", "Spans started.", spans.started);
	metrics_counter(out, PREFIX "spans_expired_total", "Of those, the ones never stopped.",
			spans.expired);
	write_history(history_stats(t->history), out);
}
