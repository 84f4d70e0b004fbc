#include "agent/pipeline/pipeline.h"

#include "agent/pipeline/governor.h"
#include "agent/pipeline/pace.h"
#include "agent/record/sizes.h"
#include "host/cpus.h"
#include "host/usage.h"

// What happens as the backlog grows, in steps and in size budgets.
#define STEPS_TO_POSTPONE 16 // Windows get longer.
#define STEPS_TO_DROP 64 // Files are dropped.
#define BUDGETS_TO_SLOW (SIZES_MAX_BUDGETS / 2) // The rate is lowered.
#define BUDGETS_TO_DROP SIZES_MAX_BUDGETS

#define BETWEEN_DEMANDS (100 * MILLISECOND) // Rotations for triggers, however many there are.

#define SWEEP_PATIENCE SECOND // A rotation waits this long for the open waits to be found.
#define SWEEP_POLL (5 * MILLISECOND)
#define BETWEEN_LOOKS SECOND // For processes that hold GPUs.

#define SILENT_FILES 3
#define SILENT_SAMPLES 200 // That should have come, by the kernel's count of busy time.

struct pipeline {
	struct pipeline_config config;
	struct pipeline_hooks hooks;
	struct loop *loop;
	struct recorder *recorder;
	struct folding *folding;
	struct windows windows;
	struct loop_timer timer;
	struct governor governor;
	struct pipeline_stats stats;

	int64_t horizon; // Of the last file.
	int64_t queued; // The latest time given to advance().
	int64_t next_hurry;
	bool lost_file, paused;
	struct {
		int64_t time; // 0 for none.
		bool peeking;
		struct loop_timer timer;
		int64_t next_rotation;
	} demand;
	struct {
		int64_t period; // As asked for; 0 for none.
		struct pace pace;
		int64_t slowed_to; // In the open window.
		bool in_measurement; // The governor's.
	} burst;
	struct {
		struct off_cpu *control;
		bool may_start; // The processes have been read.
		bool demanded;
		gpu_pid_list holders;
		struct loop_timer timer;
	} waits;
	int64_t excused; // CPU time.
	int64_t slowest_period; // In the open window, and why.
	const char *slow_reason;
	struct {
		unsigned files; // In a row without a sample.
		int64_t busy_before, enough;
	} silence;
	int64_t last_end; // Set by pipeline_finish().
	bool recorder_finishing, recorder_finished;
};

static double hertz(int64_t period)
{
	return (double)SECOND / (double)period;
}

static struct step describe_window(const struct pipeline *p, enum step_kind kind,
				   struct window window)
{
	struct step step = { kind, .window = window, .cpus = recorder_stats(p->recorder).cpus };
	if (p->burst.slowed_to)
		step.notice =
			mem_printf("a burst was slowed to %.4g Hz because folding fell behind",
				   hertz(p->burst.slowed_to));
	else if (p->slow_reason)
		step.notice = mem_printf("the rate was lowered from %.4g Hz to %.4g Hz because %s",
					 hertz(p->governor.base_period), hertz(p->slowest_period),
					 p->slow_reason);
	struct off_cpu_status waits = pipeline_off_cpu(p);
	if (waits.problem && p->config.off_cpu)
		step.waits_notice = mem_printf("there is no off-CPU time: %s", waits.problem);
	else if (waits.flaw)
		step.waits_notice = mem_printf("some open waits are missing: %s", waits.flaw);
	return step;
}

static void close_window(struct pipeline *p, int64_t end)
{
	struct step step = describe_window(p, STEP_CUT,
					   windows_close(&p->windows, end, windows_wall_offset()));
	p->slowest_period = p->governor.period;
	p->slow_reason = p->governor.reason;
	p->burst.slowed_to = p->burst.pace.period;
	folding_add(p->folding, step);
}

// The waits that are open at the end of a profile must reach the folder before it is made.
static bool put_off_for_sweep(struct pipeline *p, struct loop_timer *timer, int64_t now)
{
	int64_t since = pipeline_off_cpu(p).sweeping_since;
	if (!since || now - since > SWEEP_PATIENCE)
		return false;
	loop_schedule(p->loop, timer, now + SWEEP_POLL);
	return true;
}

static void serve_demand(struct pipeline *p)
{
	if (!p->demand.time || p->demand.peeking || p->last_end)
		return;
	if (p->queued < p->demand.time || folding_backlog(p->folding).steps >= STEPS_TO_POSTPONE) {
		loop_schedule(p->loop, &p->demand.timer,
			      MAX(p->demand.time + RECORDER_HOLD_BACK, p->demand.next_rotation));
		return;
	}
	if (put_off_for_sweep(p, &p->demand.timer, clock_monotonic()))
		return;
	loop_cancel(p->loop, &p->demand.timer);
	p->demand.peeking = true;
	struct window so_far = windows_peek(&p->windows, MIN(p->queued, p->windows.open.end),
					    windows_wall_offset());
	folding_add(p->folding, describe_window(p, STEP_PEEK, so_far));
}

// Everything before `time` has been queued, or is a known gap.
static void advance(struct pipeline *p, int64_t time)
{
	if (p->last_end || !p->windows.open.end)
		return;
	int64_t end = windows_last_end(&p->windows, time);
	if (end && folding_backlog(p->folding).steps < STEPS_TO_DROP)
		close_window(p, end);
	loop_schedule(p->loop, &p->timer, p->windows.open.end + RECORDER_HOLD_BACK);
	off_cpu_plan_sweep(p->waits.control, p->windows.open.end);
	p->queued = MAX(p->queued, time);
	serve_demand(p);
}

static void on_window_due(void *context)
{
	struct pipeline *p = context;
	int64_t now = clock_monotonic();
	if (put_off_for_sweep(p, &p->timer, now))
		return;
	if (folding_backlog(p->folding).steps >= STEPS_TO_POSTPONE)
		loop_schedule(p->loop, &p->timer, now + MIN(p->config.interval, SECOND));
	else if (!recorder_rotate(p->recorder))
		advance(p, now - RECORDER_HOLD_BACK);
}

static void on_demand_due(void *context)
{
	struct pipeline *p = context;
	int64_t now = clock_monotonic();
	if (put_off_for_sweep(p, &p->demand.timer, now))
		return;
	p->demand.next_rotation = now + BETWEEN_DEMANDS;
	if (p->queued >= p->demand.time || folding_backlog(p->folding).steps >= STEPS_TO_POSTPONE)
		serve_demand(p);
	else if (recorder_rotate(p->recorder))
		p->stats.demanded_rotations++;
	else
		advance(p, now - RECORDER_HOLD_BACK);
}

static void apply_rate(struct pipeline *p)
{
	int64_t period = p->governor.period, before = recorder_stats(p->recorder).period;
	if (p->burst.period)
		period = MIN(period, MAX(p->burst.period, p->burst.pace.period));
	// Samples from while the rate is being changed get the smaller weight: a stall just then
	// would otherwise give each of many fast samples the weight of a slow one.
	int64_t asked = clock_monotonic();
	if (period != before && recorder_set_period(p->recorder, period))
		folding_add(p->folding,
			    (struct step){ STEP_RATE, period < before ? asked : clock_monotonic(),
					   period });
}

static struct governor_reading read_cost(const struct pipeline *p, int64_t behind)
{
	return (struct governor_reading){
		clock_monotonic(),
		clock_read(CLOCK_PROCESS_CPUTIME_ID) + usage_of_children().cpu - p->excused,
		p->config.cpu_limit / 100 * (double)recorder_stats(p->recorder).cpus, behind
	};
}

static void pace_burst(struct pipeline *p, int64_t backlog, int64_t budget)
{
	if (!pace_update(&p->burst.pace, clock_monotonic(), backlog, budget, p->burst.period,
			 p->governor.period))
		return;
	if (p->burst.pace.period > recorder_stats(p->recorder).period)
		log_warning("slowing the burst to %.4g Hz because folding fell behind",
			    hertz(p->burst.pace.period));
	p->burst.slowed_to = MAX(p->burst.slowed_to, p->burst.pace.period);
	apply_rate(p);
}

static void govern(struct pipeline *p, int64_t behind)
{
	int64_t before = p->governor.period;
	if (!governor_is_due(&p->governor, clock_monotonic()))
		return;
	if (p->burst.in_measurement) {
		p->burst.in_measurement = false;
		governor_skip(&p->governor, read_cost(p, behind));
		return;
	}
	if (!governor_update(&p->governor, read_cost(p, behind)))
		return;
	int64_t period = p->governor.period;
	if (period > before)
		log_warning("lowering the rate to %.4g Hz because %s", hertz(period),
			    p->governor.reason);
	else
		log_info("raising the rate to %.4g Hz", hertz(period));
	if (period > p->slowest_period) {
		p->slowest_period = period;
		p->slow_reason = p->governor.reason;
	}
	apply_rate(p);
}

static void on_file(void *context, struct recording file)
{
	struct pipeline *p = context;
	int64_t from = p->horizon, budget = recorder_stats(p->recorder).budget;
	struct folding_backlog backlog = folding_backlog(p->folding);
	p->horizon = file.horizon;
	if (backlog.bytes >= BUDGETS_TO_DROP * budget || backlog.steps >= STEPS_TO_DROP) {
		log_every(MINUTE, LOG_LEVEL_WARNING,
			  "folding is behind, so recordings are dropped");
		close(file.fd);
		p->stats.dropped_files++;
		p->lost_file = true;
		off_cpu_note_loss(p->waits.control);
		windows_add_gap(&p->windows, from, file.horizon, "folding_behind");
	} else {
		// What lies past the open window waits in the folder.
		file.horizon = MIN(file.horizon, p->windows.open.end);
		file.horizon = p->last_end ? MIN(file.horizon, p->last_end) : file.horizon;
		folding_add(p->folding,
			    (struct step){ STEP_FILE, .file = file, .after_loss = p->lost_file });
		p->lost_file = false;
	}
	advance(p, p->horizon);
	if (p->burst.period && !p->last_end)
		pace_burst(p, backlog.bytes, budget);
	else if (!p->last_end)
		govern(p, backlog.bytes >= BUDGETS_TO_SLOW * budget ? backlog.bytes : 0);
}

static void on_perf_started(void *context, int64_t since, int64_t period)
{
	struct pipeline *p = context;
	p->hooks.perf_started(p->hooks.context);
	p->horizon = clock_monotonic();
	p->silence.files = 0;
	off_cpu_note_loss(p->waits.control);
	if (p->config.off_cpu && pipeline_off_cpu(p).problem &&
	    recorder_stats(p->recorder).assisted)
		off_cpu_stop(p->waits.control); // So that it is tried again.
	windows_end_gap(&p->windows, p->horizon);
	folding_add(p->folding, (struct step){ STEP_PERF, since, period });
}

static void begin_if_ready(struct pipeline *p);

static void on_perf_stopped(void *context, int64_t since, enum outage why)
{
	struct pipeline *p = context;
	windows_end_gap(&p->windows, since);
	windows_add_gap(&p->windows, since, GAP_OPEN, outage_names[why]);
	advance(p, since);
	if (p->paused)
		begin_if_ready(p);
}

static void finish_if_idle(struct pipeline *p)
{
	if (p->recorder_finished && !folding_backlog(p->folding).steps && pipeline_off_cpu(p).idle)
		p->hooks.finished(p->hooks.context, NULL);
}

static void on_perf_finished(void *context, const struct error *err)
{
	struct pipeline *p = context;
	if (err) {
		p->hooks.finished(p->hooks.context, err);
		return;
	}
	if (p->windows.open.end && p->last_end > p->windows.open.start)
		close_window(p, p->last_end);
	p->recorder_finished = true;
	finish_if_idle(p);
}

// An empty file is normal on an idle host. Several on a busy one mean that perf's events are dead.
static void listen_for_silence(struct pipeline *p, uint64_t samples)
{
	if (samples) {
		p->silence.files = 0;
		p->silence.enough = SILENT_SAMPLES;
		return;
	}
	// With a backlog, this file says nothing of the present.
	if (folding_backlog(p->folding).bytes)
		return;
	if (!p->silence.files++)
		p->silence.busy_before = cpus_busy_time();
	if (p->silence.files < SILENT_FILES ||
	    (cpus_busy_time() - p->silence.busy_before) / p->governor.period < p->silence.enough)
		return;
	log_warning("perf gives no samples although the CPUs are busy; starting another");
	p->silence.files = 0;
	p->silence.enough *= 2;
	recorder_replace(p->recorder, OUTAGE_SILENT);
}

static int64_t ring_bytes(const struct pipeline *p)
{
	return MAX(recorder_stats(p->recorder).ring, 512 * (int64_t)KIB);
}

static void switch_waits(struct pipeline *p)
{
	bool everyone = p->config.off_cpu || p->waits.demanded;
	if (p->last_end || p->paused || (!everyone && !p->waits.holders.count))
		off_cpu_stop(p->waits.control);
	else if (p->waits.may_start && folding_backlog(p->folding).steps < STEPS_TO_POSTPONE)
		off_cpu_start(p->waits.control,
			      (struct waits_config){ p->config.recorder.period, ring_bytes(p) },
			      everyone ? NULL : &p->waits.holders,
			      recorder_stats(p->recorder).assisted);
}

static void look_for_holders(void *context)
{
	struct pipeline *p = context;
	if (!p->config.gpu_off_cpu || p->config.off_cpu || !p->config.recorder.assist ||
	    p->last_end)
		return;
	gpu_holders(p->config.folding.gpu, &p->waits.holders);
	switch_waits(p);
	loop_schedule(p->loop, &p->waits.timer, clock_next_beat(BETWEEN_LOOKS));
}

static void begin_if_ready(struct pipeline *p)
{
	struct off_cpu_status waits = pipeline_off_cpu(p);
	if (p->windows.open.end || p->last_end || !(p->waits.may_start || p->paused) ||
	    (p->config.off_cpu && !waits.on_since && !waits.problem))
		return;
	int64_t now = clock_monotonic();
	windows_begin(&p->windows, now, windows_wall_offset());
	folding_add(p->folding, (struct step){ STEP_BEGIN, now });
	advance(p, now);
	look_for_holders(p);
	p->hooks.began(p->hooks.context);
}

static void finish_recorder_if_swept(struct pipeline *p)
{
	if (!p->last_end || p->recorder_finishing || pipeline_off_cpu(p).sweeping_since)
		return;
	p->recorder_finishing = true;
	recorder_finish(p->recorder);
}

static void on_waits_news(void *context, int64_t since, int64_t until, struct buf records)
{
	struct pipeline *p = context;
	folding_add(p->folding,
		    (struct step){ STEP_WAITS, since, .until = until, .waiting = records });
}

static void on_waits_changed(void *context)
{
	struct pipeline *p = context;
	begin_if_ready(p);
	p->hooks.off_cpu_changed(p->hooks.context);
	if (p->recorder_finished)
		finish_if_idle(p);
	else
		finish_recorder_if_swept(p);
}

static void on_step_done(void *context, const struct step *step)
{
	struct pipeline *p = context;
	p->stats.fold = step->stats;
	p->stats.damaged_files += step->damaged;
	p->waits.may_start |= step->kind == STEP_PERF;
	switch_waits(p);
	// Waits have a budget of their own, and must not cost the CPU's samples their rate.
	if (step->waits && step->kind != STEP_PEEK)
		p->excused +=
			step->cpu / (int64_t)(step->waits + step->samples) * (int64_t)step->waits;
	if (step->kind == STEP_PERF)
		begin_if_ready(p);
	else if (step->kind == STEP_FILE && !p->last_end)
		listen_for_silence(p, step->samples);
	else if (step->kind == STEP_CUT)
		p->hooks.profile(p->hooks.context, step->profile, &step->encoded);
	if (step->kind == STEP_PEEK) {
		p->demand.time = 0;
		p->demand.peeking = false;
		p->excused += step->cpu;
	}
	if (step->kind == STEP_CUT || step->kind == STEP_PEEK)
		p->hooks.encoded(p->hooks.context, &step->window, step->kind == STEP_CUT,
				 step->encoded);
	finish_if_idle(p);
}

struct pipeline *pipeline_create(const struct pipeline_config *config, struct loop *loop,
				 struct workers *workers, struct pipeline_hooks hooks,
				 struct error *err)
{
	struct pipeline *p = mem_zeroed(1, sizeof(*p));
	*p = (struct pipeline){ *config,
				hooks,
				loop,
				.windows = { config->interval },
				.timer = { on_window_due, p },
				.demand.timer = { on_demand_due, p },
				.waits.timer = { look_for_holders, p },
				.governor = governor_start(config->recorder.period),
				.silence.enough = SILENT_SAMPLES };
	p->config.folding.done = on_step_done;
	p->config.folding.context = p;
	p->folding = folding_create(&p->config.folding, workers, err);
	if (p->folding)
		p->waits.control = off_cpu_create(
			config->recorder.assist, loop,
			(struct off_cpu_hooks){ on_waits_news, on_waits_changed, p }, err);
	if (!p->waits.control) {
		folding_destroy(p->folding);
		free(p);
		return NULL;
	}
	p->recorder =
		recorder_create(&config->recorder, loop,
				(struct recorder_hooks){ on_perf_started, on_file, on_perf_stopped,
							 on_perf_finished, p });
	return p;
}

void pipeline_destroy(struct pipeline *p)
{
	if (!p)
		return;
	loop_cancel(p->loop, &p->timer);
	loop_cancel(p->loop, &p->demand.timer);
	loop_cancel(p->loop, &p->waits.timer);
	off_cpu_destroy(p->waits.control);
	vec_free(&p->waits.holders);
	recorder_destroy(p->recorder);
	folding_destroy(p->folding);
	windows_deinit(&p->windows);
	free(p);
}

void pipeline_catch_up(struct pipeline *p, int64_t time)
{
	if (p->demand.time || !p->windows.open.end)
		return;
	p->demand.time = time;
	off_cpu_sweep(p->waits.control);
	serve_demand(p);
}

void pipeline_hurry(struct pipeline *p)
{
	int64_t now = clock_monotonic();
	if (p->last_end || now < p->next_hurry || folding_backlog(p->folding).bytes)
		return;
	p->next_hurry = now + BETWEEN_DEMANDS;
	recorder_rotate(p->recorder);
}

void pipeline_set_burst(struct pipeline *p, int64_t period)
{
	if (period == p->burst.period || p->last_end)
		return;
	p->burst.period = period;
	if (!period)
		p->burst.pace = (struct pace){ 0 };
	apply_rate(p);
	log_info("%s %.4g Hz", period ? "a burst sets the rate to" : "the rate is back at",
		 hertz(recorder_stats(p->recorder).period));
	// The burst's last files are folded in the next measurement, so that one is passed over
	// too.
	p->burst.in_measurement = true;
	p->governor.time = clock_monotonic();
}

void pipeline_set_off_cpu(struct pipeline *p, bool wanted)
{
	p->waits.demanded = wanted;
	switch_waits(p);
}

struct off_cpu_status pipeline_off_cpu(const struct pipeline *p)
{
	struct off_cpu_status status = off_cpu_status(p->waits.control);
	if (p->paused)
		status.problem = "the agent is paused";
	return status;
}

void pipeline_excuse(struct pipeline *p, int64_t cpu)
{
	p->excused += cpu;
}

int64_t pipeline_shortest_period(const struct pipeline *p)
{
	return recorder_stats(p->recorder).shortest_period;
}

void pipeline_set_paused(struct pipeline *p, bool paused)
{
	p->paused = paused;
	p->waits.may_start &= !paused;
	switch_waits(p);
	recorder_set_paused(p->recorder, paused);
}

void pipeline_finish(struct pipeline *p)
{
	if (p->last_end)
		return;
	p->last_end = clock_monotonic();
	loop_cancel(p->loop, &p->timer);
	loop_cancel(p->loop, &p->demand.timer);
	switch_waits(p);
	finish_recorder_if_swept(p);
}

struct pipeline_stats pipeline_stats(const struct pipeline *p)
{
	struct pipeline_stats stats = p->stats;
	stats.recorder = recorder_stats(p->recorder);
	stats.perf = recorder_usage(p->recorder);
	stats.backlog = folding_backlog(p->folding);
	stats.recording = stats.recorder.recording && p->windows.open.end && !p->last_end;
	stats.off_cpu = pipeline_off_cpu(p).on;
	return stats;
}
