#include "agent/pipeline/off_cpu.h"

#include <errno.h>

#include "agent/pipeline/jobs.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/workers.h"

#define SWEEP_BYTES (8 * (int64_t)MIB) // In one job, and the most that can be saved up.
#define FULL_SWEEP_BYTES (128 * (int64_t)MIB) // When no open wait is known yet.
#define SWEEP_BYTES_PER_SECOND ((int64_t)MIB)
#define BETWEEN_CHOICES (10 * SECOND) // A pod gains processes that descend from none of its own.

enum task { TASK_LOAD, TASK_CHOOSE, TASK_SWEEP, TASK_UNLOAD };

struct off_cpu {
	const struct assist *assist;
	struct off_cpu_hooks hooks;
	struct loop *loop;
	struct workers *workers;
	struct loop_timer timer;
	int64_t planned;
	bool wanted, attached;
	gpu_pid_list next_holders; // None for every process.
	int64_t next_choice; // 0 if the choice is out of date.
	bool everyone; // As last chosen.
	struct waits_config next_config;
	bool loaded, closing; // Closing: the folder has been told that it is off.
	bool sweep_wanted, lost, after_loss;
	int64_t on_since, sweeping_since;
	int64_t allowance, allowed_at; // Bytes.
	int64_t least_age; // Of a wait that is swept. Raised while there are too many.
	struct error problem, flaw; // Their codes are 0 for none.

	// The worker's, while the job is busy.
	struct job job;
	enum task task;
	struct waits_config config;
	gpu_pid_list holders;
	struct waits *waits;
	struct waits_sweep sweep;
	struct error err;
};

static void copy_pids(gpu_pid_list *to, const gpu_pid_list *from)
{
	to->count = 0;
	vec_each(pid, from)
		vec_push(to, *pid);
}

static bool choose(struct off_cpu *o, struct error *err)
{
	gpu_pid_list pids = { 0 };
	if (o->holders.count)
		jobs_list(&o->holders, &pids);
	bool ok = (o->holders.count && !pids.count) ||
		  waits_choose(o->waits, pids.items, pids.count, err);
	vec_free(&pids);
	return ok;
}

static void run(void *context)
{
	struct off_cpu *o = context;
	struct error err;
	bool ok = true;
	if (o->task == TASK_UNLOAD) {
		waits_destroy(o->waits);
		o->waits = NULL;
	} else if (o->task == TASK_CHOOSE) {
		ok = choose(o, &err);
	} else if (o->task == TASK_SWEEP) {
		ok = waits_sweep(o->waits, &o->sweep, &err);
	} else if (o->config.period) {
		ok = (o->waits = waits_create(o->assist, &o->config, &err));
	} else {
		ok = error_set(&err, ENOTSUP, "it needs BPF, which this agent is not using");
	}
	o->err = ok ? (struct error){ 0 } : err;
}

static void prepare_sweep(struct off_cpu *o)
{
	int64_t now = clock_monotonic();
	int64_t earned = MIN(now - o->allowed_at, MINUTE) * SWEEP_BYTES_PER_SECOND / SECOND;
	o->allowance = MAX(o->allowance, MIN(o->allowance + earned, SWEEP_BYTES));
	o->allowed_at = now;
	// Waits younger than a period are many, and little is lost with them.
	int64_t age = o->on_since ? MAX(o->least_age, o->config.period) : 0;
	o->sweep = (struct waits_sweep){ now - age, (size_t)MIN(MAX(o->allowance, 1), SWEEP_BYTES),
					 o->after_loss };
	o->sweep_wanted = o->after_loss = false;
}

static void want_sweep(struct off_cpu *o)
{
	o->sweep_wanted = true;
	o->sweeping_since = o->sweeping_since ? o->sweeping_since : clock_monotonic();
}

static void submit_next(struct off_cpu *o)
{
	if (o->job.busy)
		return;
	// Threads are let go only all together, so going from everyone to some is a fresh start.
	if (o->loaded && !o->closing && (!o->wanted || (o->everyone && o->next_holders.count))) {
		o->closing = true;
		want_sweep(o);
		o->hooks.news(o->hooks.context, 0, clock_monotonic(), (struct buf){ 0 });
	}
	if (o->loaded && o->sweep_wanted) {
		o->task = TASK_SWEEP;
		prepare_sweep(o);
	} else if (o->closing) {
		o->task = TASK_UNLOAD;
	} else if (o->loaded && clock_monotonic() >= o->next_choice) {
		o->task = TASK_CHOOSE;
		copy_pids(&o->holders, &o->next_holders);
		o->next_choice = o->holders.count ? clock_monotonic() + BETWEEN_CHOICES : INT64_MAX;
	} else if (o->wanted && !o->loaded && !o->problem.code) {
		o->task = TASK_LOAD;
		o->config = o->assist && o->attached ? o->next_config : (struct waits_config){ 0 };
		if (o->config.period)
			o->hooks.news(o->hooks.context, clock_monotonic(), 0, (struct buf){ 0 });
	} else {
		return;
	}
	workers_submit(o->workers, &o->job);
}

static void finish_load(struct off_cpu *o)
{
	o->loaded = o->waits;
	if (o->loaded) {
		log_info("recording off-CPU time");
		o->next_choice = 0;
		if (o->planned)
			loop_schedule(o->loop, &o->timer, o->planned);
		else // The agent has just started, and may not yet know which processes are Python.
			o->lost = true;
		return;
	}
	log_every(MINUTE, LOG_LEVEL_WARNING, "there is no off-CPU time: %s", o->err.text);
	if (o->wanted)
		o->problem = o->err;
	if (o->config.period)
		o->hooks.news(o->hooks.context, 0, clock_monotonic(), (struct buf){ 0 });
}

static void finish_choice(struct off_cpu *o)
{
	if (o->err.code)
		log_every(MINUTE, LOG_LEVEL_WARNING, "choose whose waits to record: %s",
			  o->err.text);
	if (o->on_since && o->everyone == !o->holders.count)
		return;
	o->everyone = !o->holders.count;
	o->on_since = o->least_age = 0;
	o->allowance = FULL_SWEEP_BYTES;
	want_sweep(o);
}

static void finish_sweep(struct off_cpu *o)
{
	o->flaw = o->err;
	if (o->flaw.code)
		log_every(MINUTE, LOG_LEVEL_WARNING, "find the open waits: %s", o->flaw.text);
	o->allowance -= (int64_t)o->sweep.records.size;
	if (o->sweep.records.size)
		o->hooks.news(o->hooks.context, 0, 0, o->sweep.records);
	if (o->sweep.more && o->allowance > 0) {
		o->sweep_wanted = true;
		return;
	}
	// So that the threads that come first cannot keep the longest waits out for ever.
	o->least_age = o->sweep.more ? MIN(4 * MAX(o->least_age, o->config.period), MINUTE)
				     : o->least_age / 2;
	o->allowance = MIN(o->allowance, SWEEP_BYTES);
	o->on_since = o->on_since ? o->on_since : clock_monotonic();
	o->sweeping_since = o->sweep_wanted ? o->sweeping_since : 0;
}

static void finish(void *context)
{
	struct off_cpu *o = context;
	if (o->task == TASK_LOAD) {
		finish_load(o);
	} else if (o->task == TASK_CHOOSE) {
		finish_choice(o);
	} else if (o->task == TASK_SWEEP) {
		finish_sweep(o);
	} else {
		log_info("no longer recording off-CPU time");
		o->loaded = o->closing = o->everyone = false;
		o->on_since = o->flaw.code = 0;
	}
	submit_next(o);
	o->hooks.changed(o->hooks.context);
}

static void on_planned(void *context)
{
	struct off_cpu *o = context;
	if (o->lost)
		o->allowance = FULL_SWEEP_BYTES;
	o->after_loss |= o->lost;
	o->lost = false;
	off_cpu_sweep(o);
}

struct off_cpu *off_cpu_create(const struct assist *assist, struct loop *loop,
			       struct off_cpu_hooks hooks, struct error *err)
{
	struct workers *workers = workers_create(loop, 1, err);
	if (!workers)
		return NULL;
	struct off_cpu *o = mem_zeroed(1, sizeof(*o));
	*o = (struct off_cpu){
		assist, hooks, loop, workers, { on_planned, o }, .job = { run, finish, o }
	};
	return o;
}

void off_cpu_destroy(struct off_cpu *o)
{
	if (!o)
		return;
	loop_cancel(o->loop, &o->timer);
	workers_destroy(o->workers);
	vec_free(&o->holders);
	vec_free(&o->next_holders);
	free(o);
}

void off_cpu_start(struct off_cpu *o, struct waits_config config, const gpu_pid_list *holders,
		   bool attached)
{
	holders = holders ? holders : &(gpu_pid_list){ 0 };
	if (holders->count != o->next_holders.count ||
	    (holders->count && memcmp(holders->items, o->next_holders.items,
				      holders->count * sizeof(*holders->items)) != 0))
		o->next_choice = 0;
	copy_pids(&o->next_holders, holders);
	config.max_pids = JOBS_MAX_PROCESSES;
	o->wanted = true;
	o->next_config = config;
	o->attached = attached;
	submit_next(o);
}

void off_cpu_stop(struct off_cpu *o)
{
	o->wanted = false;
	o->problem.code = 0;
	submit_next(o);
}

void off_cpu_sweep(struct off_cpu *o)
{
	if (!o->loaded || o->closing)
		return;
	want_sweep(o);
	submit_next(o);
}

void off_cpu_plan_sweep(struct off_cpu *o, int64_t time)
{
	if (o->loaded && time != o->planned)
		loop_schedule(o->loop, &o->timer, time);
	o->planned = time;
}

void off_cpu_note_loss(struct off_cpu *o)
{
	o->lost = o->loaded;
}

struct off_cpu_status off_cpu_status(const struct off_cpu *o)
{
	return (struct off_cpu_status){ o->on_since && !o->closing,
					o->closing || !o->everyone ? 0 : o->on_since,
					o->problem.code ? o->problem.text : NULL,
					o->flaw.code ? o->flaw.text : NULL,
					o->sweeping_since,
					!o->loaded && !o->job.busy };
}
