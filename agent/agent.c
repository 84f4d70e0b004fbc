#include "agent/agent.h"

#include <signal.h>

#include "agent/control/control.h"
#include "agent/control/notify.h"
#include "agent/control/totals.h"
#include "agent/export/export.h"
#include "agent/gpu/gpu.h"
#include "agent/labels/labeller.h"
#include "agent/pipeline/filter.h"
#include "agent/signals.h"
#include "agent/site.h"
#include "agent/trace/trace.h"
#include "agent/trigger/lookout.h"
#include "agent/uplink/uplink.h"
#include "base/units.h"
#include "fold/watcher.h"

#define LONGEST_STEP (5 * MINUTE) // Of folding. Past it the agent is unhealthy.
#define PIN_MARGIN (30 * SECOND) // For a file to wait its turn to be folded.
// One Ctrl-C or `timeout` may reach the agent twice: directly, and through its parent.
#define LEAST_BETWEEN_SIGNALS (2 * SECOND)
#define LEAST_BETWEEN_SIGNALLED SECOND // Snapshots for SIGUSR1.

struct agent {
	const struct config *config;
	struct site site;
	struct loop *loop;
	struct workers *workers;
	struct signals signals;
	struct loop_timer duration, watchdog, signalled;
	int64_t next_signalled;

	struct pins *pins;
	struct assist *assist; // Or NULL.
	struct scouts *scouts;
	struct watcher *watcher; // Or NULL.
	struct labeller *labeller;
	struct gpu *gpu;
	struct tracer *tracer; // Or NULL.
	struct pipeline *pipeline;
	struct exporter *exporter;
	struct spans *spans;
	struct trigger *trigger;
	struct pause *pause;
	struct uplink *uplink; // NULL until recording has begun.
	struct lookout *lookout; // NULL until it records.
	struct control *control;
	struct totals totals;

	int64_t ending_since; // 0 until it is asked to end.
	bool ended;
	int status;
};

static void begin_ending(void *context)
{
	struct agent *agent = context;
	if (agent->ending_since)
		return;
	agent->ending_since = clock_monotonic();
	notify_send("STOPPING=1");
	tracer_finish(agent->tracer);
	trigger_finish(agent->trigger);
	pipeline_finish(agent->pipeline);
}

static void take_signalled_snapshot(void *context)
{
	struct agent *agent = context;
	agent->next_signalled = clock_monotonic() + LEAST_BETWEEN_SIGNALLED;
	struct error err;
	if (!trigger_keep(agent->trigger, "signal", TRIGGER_DEFAULT_LAST, "SIGUSR1", &err))
		log_warning("no snapshot is taken for SIGUSR1: %s", err.text);
}

// Signals that come close together share a snapshot, which is taken after the last of them.
static void on_snapshot_signal(void *context)
{
	struct agent *agent = context;
	if (clock_monotonic() >= agent->next_signalled) {
		loop_cancel(agent->loop, &agent->signalled);
		take_signalled_snapshot(agent);
	} else {
		loop_schedule(agent->loop, &agent->signalled, agent->next_signalled);
	}
}

static void on_signal(void *context, int signal)
{
	struct agent *agent = context;
	if (!agent->ending_since) {
		log_info("stopping on SIG%s", sigabbrev_np(signal));
		begin_ending(agent);
	} else if (signal == SIGINT &&
		   clock_monotonic() - agent->ending_since > LEAST_BETWEEN_SIGNALS) {
		log_error("interrupted again, so ending without waiting for the last snapshot");
		_exit(EXIT_FAILURE);
	}
}

static void fail(struct agent *agent, const struct error *err)
{
	log_error("%s", err->text);
	agent->status = agent->site.wrong_usage ? EXIT_USAGE : EXIT_FAILURE;
}

static void on_process(void *context, int32_t pid, bool execed)
{
	struct agent *agent = context;
	labeller_note_process(agent->labeller, pid, execed);
}

// The watcher's events are bound to the CPUs that are online, as perf's are.
static void on_perf_started(void *context)
{
	struct agent *agent = context;
	struct error err;
	if (pause_is_on(agent->pause))
		return;
	if (agent->watcher ? !watcher_reopen(agent->watcher, &err)
			   : !(agent->watcher = watcher_create(agent->loop, agent->pins,
							       agent->scouts, WATCHER_ALL, &err)))
		log_every(
			HOUR, LOG_LEVEL_WARNING,
			"%s; binaries that are gone before their samples are folded give no names",
			err.text);
	if (agent->watcher)
		watcher_listen(agent->watcher, on_process, agent);
}

static void apply_pause(void *context)
{
	struct agent *agent = context;
	bool paused = pause_is_on(agent->pause);
	pipeline_set_paused(agent->pipeline, paused);
	gpu_set_paused(agent->gpu, paused);
	tracer_set_paused(agent->tracer, paused);
	if (paused) {
		watcher_destroy(agent->watcher);
		agent->watcher = NULL;
	}
}

static bool is_resting(void *context)
{
	const struct agent *agent = context;
	return pipeline_stats(agent->pipeline).recorder.resting;
}

static void on_began(void *context)
{
	struct agent *agent = context;
	const struct config *config = agent->config;
	struct error err;
	trigger_begin(agent->trigger, agent->pipeline, agent->exporter);
	if (!(agent->uplink = uplink_create(config, agent->trigger, agent->pause, &err)))
		log_warning("%s; going on without triggers from the collector", err.text);
	agent->lookout = lookout_create(config, agent->loop, agent->gpu, agent->trigger);
	bool serving = control_open_socket(agent->control, &err);
	if (!serving && (config->socket_given || config->socket_group)) {
		fail(agent, &err);
		begin_ending(agent);
		return;
	}
	if (serving)
		log_info("the socket is %s", config->socket);
	else
		log_warning("%s; going on without a socket", err.text);
	if (config->duration)
		loop_schedule(agent->loop, &agent->duration, clock_monotonic() + config->duration);
	log_info("%srecording at %lld Hz, with a snapshot every %s",
		 pause_is_on(agent->pause) ? "after the pause, " : "", (long long)config->frequency,
		 units_duration(config->interval).text);
	notify_send("READY=1");
}

static void on_profile(void *context, struct profile *profile, const struct buf *snapshot)
{
	struct agent *agent = context;
	totals_add(&agent->totals, profile);
	exporter_submit(agent->exporter, profile, snapshot);
}

static void on_encoded(void *context, const struct window *window, bool closed, struct buf bytes)
{
	struct agent *agent = context;
	trigger_encoded(agent->trigger, window, closed, bytes);
}

static void on_off_cpu_changed(void *context)
{
	struct agent *agent = context;
	trigger_tend(agent->trigger);
}

static void on_exporter_finished(void *context, bool kept)
{
	struct agent *agent = context;
	agent->ended = true;
	if (!kept)
		fail(agent, &(struct error){ .text = "some snapshots were neither delivered nor "
						     "stored" });
}

static void on_trigger_drained(void *context)
{
	struct agent *agent = context;
	exporter_finish(agent->exporter, on_exporter_finished, agent);
}

static void on_pipeline_finished(void *context, const struct error *err)
{
	struct agent *agent = context;
	if (err)
		fail(agent, err);
	agent->ending_since = agent->ending_since ? agent->ending_since : clock_monotonic();
	trigger_drain(agent->trigger, on_trigger_drained, agent);
}

static bool verdict(struct buf *out, const char *problem)
{
	buf_printf(out, "%s\n", problem ? problem : "ok");
	return !problem;
}

// What only a new agent would mend, or NULL. A perf that fails is not that: it is being retried.
static const char *ailment(const struct agent *agent)
{
	int64_t since = pipeline_stats(agent->pipeline).backlog.running_since;
	return since && clock_monotonic() - since > LONGEST_STEP ? "folding is stuck" : NULL;
}

static bool report_health(void *context, struct buf *out)
{
	return verdict(out, ailment(context));
}

static bool report_readiness(void *context, struct buf *out)
{
	const struct agent *agent = context;
	if (agent->ending_since)
		return verdict(out, "the agent is ending");
	bool recording = pipeline_stats(agent->pipeline).recording;
	return verdict(out, recording || pause_is_on(agent->pause) ? ailment(agent)
								   : "perf is not recording");
}

static bool report_metrics(void *context, struct buf *out)
{
	struct agent *agent = context;
	struct pipeline_stats stats = pipeline_stats(agent->pipeline);
	totals_write_metrics(&agent->totals, &stats, pins_stats(agent->pins), out);
	exporter_write_metrics(agent->exporter, out);
	trigger_write_metrics(agent->trigger, out);
	lookout_write_metrics(agent->lookout, out);
	uplink_write_metrics(agent->uplink, out);
	pause_write_metrics(agent->pause, out);
	labeller_write_metrics(agent->labeller, out);
	gpu_write_metrics(agent->gpu, out);
	tracer_write_metrics(agent->tracer, out);
	return true;
}

static void feed_watchdog(void *context)
{
	struct agent *agent = context;
	int64_t period = notify_watchdog_period();
	if (!period)
		return;
	if (!ailment(agent))
		notify_send("WATCHDOG=1");
	loop_schedule(agent->loop, &agent->watchdog,
		      clock_monotonic() + MAX(period / 3, 10 * MILLISECOND));
}

static void hurry(void *context)
{
	struct agent *agent = context;
	if (agent->pipeline)
		pipeline_hurry(agent->pipeline);
}

static struct scouts *create_scouts(struct agent *agent)
{
	struct error err;
	if (agent->config->stacks == STACKS_AUTO &&
	    !(agent->assist = assist_create(agent->config->stack_size, &err)))
		log_warning("%s; " ASSIST_FALLBACK, err.text);
	return scouts_create(&(struct scout_host){ agent->loop, agent->pins, agent->assist,
						   WATCHER_ALL, true, hurry, agent });
}

static struct pipeline *create_pipeline(struct agent *agent, struct error *err)
{
	const struct config *c = agent->config;
	int64_t period = SECOND / c->frequency;
	struct pipeline_config pipeline = {
		.recorder = { .perf = agent->site.perf,
			      .parent_dir = agent->site.recording_dir,
			      .period = period,
			      .burst_period = c->max_frequency > c->frequency
						      ? SECOND / c->max_frequency
						      : 0,
			      .stack_bytes = c->stacks == STACKS_FP ? 0 : c->stack_size,
			      .budget = c->recording_size,
			      .timeout = c->perf_timeout,
			      .memory_limit = c->perf_memory,
			      .assist = agent->assist,
			      .events = &agent->site.events },
		.folding = { .fold = { .live = true,
				       .no_inline = c->no_inline,
				       .confined = true,
				       .symbol_budget = (size_t)c->symbol_memory,
				       .pins = agent->pins,
				       .debuginfod_cache = agent->site.debuginfod_cache,
				       .scouts = agent->scouts,
				       .keeps_notes = c->keep_dir },
			     .base_period = period,
			     .keep_dir = c->keep_dir,
			     .keep_cap = c->keep_size,
			     .host = c->host,
			     .labels = &c->labels,
			     .notices = &agent->site.notices,
			     .filter = c->filter,
			     .labeller = agent->labeller,
			     .gpu = agent->gpu,
			     .spans = agent->spans },
		.interval = c->interval,
		.cpu_limit = c->cpu_limit,
		.off_cpu = c->off_cpu,
		.gpu_off_cpu = !c->no_gpu_off_cpu,
	};
	struct pipeline_hooks hooks = {
		on_perf_started,      on_began,		  on_profile, on_encoded,
		on_pipeline_finished, on_off_cpu_changed, agent
	};
	return pipeline_create(&pipeline, agent->loop, agent->workers, hooks, err);
}

static bool may_name(const void *context, const char *const *labels)
{
	const struct agent *agent = context;
	const struct config *c = agent->config;
	if (!filter_has_rules(c->filter) && !c->labelling->kubernetes)
		return true;
	SCOPED(profile_release) struct profile *profile = profile_create();
	folding_label_machine(profile, c->host, &c->labels);
	uint32_t set = 0;
	for (; *labels; labels += 2)
		set = profile_label_with(profile, set, labels[0], labels[1]);
	struct standing standing = labeller_label_set(agent->labeller, profile, &set);
	return filter_keeps_series(c->filter, profile, set, standing);
}

static bool assemble(struct agent *a, struct error *err)
{
	const struct config *c = a->config;
	struct control_hooks hooks = { report_health, report_readiness, report_metrics, a };
	struct pause_hooks on_pause = { apply_pause, is_resting, a };
	a->spans = spans_create(c->span_timeout);
	// The exporter is last, because once it exists the loop must run until it has finished.
	return site_init(&a->site, c, err) && (a->loop = loop_create(err)) &&
	       signals_watch(&a->signals, a->loop, err) &&
	       (a->pause = pause_create(c, a->site.state_dir, a->loop, on_pause, err)) &&
	       (a->trigger = trigger_create(c, a->spans, a->loop, err)) &&
	       (a->control = control_create(c, a->loop, a->trigger, hooks, err)) &&
	       (a->workers = workers_create(a->loop, (unsigned)c->workers, err)) &&
	       (a->pins = pins_create(c->interval + PIN_MARGIN, err)) &&
	       (a->labeller = labeller_create(c->labelling, a->site.state_dir, c->interval, err)) &&
	       (a->gpu = gpu_create(c->gpu, a->loop, a->workers, c->interval,
				    (struct gpu_censor){ may_name, a }, err)) &&
	       (a->scouts = create_scouts(a)) &&
	       tracer_create(c->trace, a->scouts, &a->tracer, err) &&
	       (a->pipeline = create_pipeline(a, err)) &&
	       (a->exporter =
			exporter_create(c->export, a->site.state_dir, a->loop, a->workers, err));
}

static void dismantle(struct agent *agent)
{
	control_destroy(agent->control);
	lookout_destroy(agent->lookout);
	uplink_destroy(agent->uplink);
	pause_destroy(agent->pause);
	trigger_destroy(agent->trigger);
	exporter_destroy(agent->exporter);
	pipeline_destroy(agent->pipeline);
	spans_destroy(agent->spans);
	watcher_destroy(agent->watcher);
	tracer_destroy(agent->tracer);
	scouts_destroy(agent->scouts);
	assist_destroy(agent->assist);
	pins_destroy(agent->pins);
	workers_destroy(agent->workers);
	gpu_destroy(agent->gpu);
	labeller_destroy(agent->labeller);
	signals_unwatch(&agent->signals, agent->loop);
	loop_destroy(agent->loop);
	site_deinit(&agent->site);
}

int agent_run(const struct config *config)
{
	struct agent agent = { config,
			       .site.state_dir = -1,
			       .signals = { { -1 }, on_signal, on_snapshot_signal, &agent },
			       .duration = { begin_ending, &agent },
			       .signalled = { take_signalled_snapshot, &agent },
			       .watchdog = { feed_watchdog, &agent } };
	signals_hold();
	struct error err;
	if (assemble(&agent, &err)) {
		if (pause_is_on(agent.pause))
			apply_pause(&agent);
		feed_watchdog(&agent);
		while (!agent.ended)
			loop_turn(agent.loop);
	} else {
		fail(&agent, &err);
	}
	dismantle(&agent);
	return agent.status;
}
