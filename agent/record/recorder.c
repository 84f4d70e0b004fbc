#include "agent/record/recorder.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

#include "agent/record/perf.h"
#include "agent/record/scratch.h"
#include "agent/record/sizes.h"
#include "base/child.h"
#include "base/log.h"
#include "base/units.h"
#include "host/cpus.h"
#include "host/paths.h"

#define POLL (20 * MILLISECOND) // While perf owes an answer.
#define FIRST_BACKOFF (100 * MILLISECOND)
#define MAX_BACKOFF (30 * SECOND)
#define STEADY MINUTE // A perf that has lasted this long clears the back-off.
// perf leaks a little at each rotation, and its healthy size depends on the host. So unless a limit
// is given, it is set from the size at the first rotation.
#define FIRST_MEMORY_LIMIT (128 * MIB)
#define ALLOWED_GROWTH (8 * MIB)

const char *const outage_names[OUTAGE_COUNT] = { "perf_exited", "perf_stalled", "perf_silent",
						 "perf_grew",	"cpu_added",	"rate_changed",
						 "paused" };

// perf overwrites a file if it is signalled twice in 10 ms, and merges signals, so there is one
// request at a time, and the next waits until the file has been taken.
enum state { DOWN, STARTING, RECORDING, ROTATING, ENDING, FINISHED };

struct recorder {
	struct recorder_config config;
	struct recorder_hooks hooks;
	struct loop *loop;
	struct loop_timer timer;
	struct recorder_stats stats;

	enum state state;
	int64_t entered; // When the state began, which is when its signal was sent.
	int64_t waited, last_look; // Time spent in the state, less any that we were frozen for.
	bool ever_started, finishing, replacing;
	bool paused, told_of_pause;
	enum outage why_replacing;
	int64_t backoff, next_start;
	int64_t earlier_cpu; // Of the perfs before the current one.
	int64_t ring_cap; // Lowered when rings cannot be locked.
	bool expects_bpf; // It is loaded, and has not failed to attach to the last perf.

	// Of the current perf.
	struct perf *perf;
	struct scratch *scratch;
	struct sizes sizes;
	cpu_list cpus;
	int64_t spawned, spawned_period, horizon, next_inspection;
	int64_t settled_memory; // 0 until its first rotation.
};

static void enter(struct recorder *r, enum state state)
{
	r->state = state;
	r->entered = r->last_look = clock_monotonic();
	r->waited = 0;
}

static void look_soon(struct recorder *r)
{
	loop_schedule(r->loop, &r->timer, clock_monotonic());
}

static void conclude(struct recorder *r, const struct error *err)
{
	enter(r, FINISHED);
	scratch_destroy(r->scratch);
	r->scratch = NULL;
	r->hooks.finished(r->hooks.context, err);
}

static void go_down(struct recorder *r)
{
	enter(r, DOWN);
	if (r->perf && r->entered - r->spawned > STEADY)
		r->backoff = 0;
	r->next_start = r->entered + r->backoff;
	r->backoff = MIN(MAX(2 * r->backoff, FIRST_BACKOFF), MAX_BACKOFF);
	r->replacing = false;
}

static void fail_to_start(struct recorder *r, const struct error *err)
{
	if (!r->ever_started) {
		conclude(r, err);
		return;
	}
	r->spawned = clock_monotonic(); // However long it hung, it was not steady.
	go_down(r);
	log_warning("%s; trying again in %s", err->text,
		    units_duration(r->next_start - r->entered).text);
}

static void look(void *context);

// As if one event took all the samples. Further events follow the clock's rate down, but not up.
static int64_t joint_period(const struct recorder *r, int64_t period)
{
	int64_t others = r->config.events ? (int64_t)r->config.events->flags.count : 0;
	int64_t theirs = MAX(period, r->config.period);
	return others ? SECOND / (SECOND / period + others * MAX(SECOND / theirs, 1)) : period;
}

// BPF copies only the live part of a stack, which on the mixed load is a quarter of perf's copy.
static int64_t usual_stack(const struct recorder *r)
{
	return r->expects_bpf ? r->config.stack_bytes / 2 : r->config.stack_bytes;
}

static struct sizes choose_sizes(const struct recorder *r, int64_t room)
{
	const struct recorder_config *config = &r->config;
	return sizes_choose(joint_period(r, config->period), config->burst_period, usual_stack(r),
			    r->cpus.count, config->budget, room);
}

static bool start_perf(struct recorder *r, struct error *err)
{
	const struct recorder_config *config = &r->config;
	r->earlier_cpu = recorder_usage(r).cpu;
	perf_destroy(r->perf);
	r->perf = NULL;
	scratch_destroy(r->scratch);
	r->scratch = scratch_create(config->parent_dir, err);
	if (!r->scratch)
		return false;
	int64_t room = paths_free_bytes(r->scratch->path);
	if (room < SIZES_MIN_FREE)
		return error_set(err, ENOSPC,
				 "%s is full, so perf cannot record. Free some space there, or "
				 "choose another folder with --recording-dir",
				 config->parent_dir);
	cpus_read(&r->cpus);
	r->sizes = choose_sizes(r, room);
	if (r->sizes.budget < choose_sizes(r, INT64_MAX).budget / 2)
		log_once(LOG_LEVEL_WARNING,
			 "%s has little room, so perf's file is rotated every %s; a larger "
			 "--recording-dir would cost less",
			 config->parent_dir, units_size(r->sizes.budget).text);
	r->sizes.ring = MIN(r->sizes.ring, r->ring_cap);
	r->spawned = clock_monotonic();
	r->spawned_period = r->stats.period;
	r->settled_memory = 0;
	struct perf_spec spec = { config->perf,	       r->scratch->dir, r->stats.period,
				  config->stack_bytes, r->sizes.ring,	r->sizes.limit,
				  config->events };
	r->perf = perf_start(&spec, r->loop, look, r, err);
	return r->perf != NULL;
}

static void report_outage(struct recorder *r, enum outage why)
{
	go_down(r);
	r->stats.outages[why]++;
	r->told_of_pause = why == OUTAGE_PAUSED;
	r->hooks.stopped(r->hooks.context, r->horizon, why);
}

// For a pause that finds no perf to end.
static void begin_rest(struct recorder *r, int64_t now)
{
	r->ever_started = true; // The agent is serving by the time that the first one is tried.
	r->horizon = now;
	cpus_read(&r->cpus);
	report_outage(r, OUTAGE_PAUSED);
}

static void look_while_down(struct recorder *r, int64_t now)
{
	struct error err;
	// A killed perf is reaped first, so that there are never two.
	bool gone = !r->perf || perf_has_ended(r->perf, NULL);
	if (r->finishing)
		conclude(r, NULL);
	else if (r->paused && !r->told_of_pause)
		begin_rest(r, now);
	else if (!gone || r->paused || now < r->next_start)
		return;
	else if (start_perf(r, &err))
		enter(r, STARTING);
	else
		fail_to_start(r, &err);
}

static void describe_failure(struct recorder *r, const char *task, struct error *err)
{
	int status;
	bool ended = perf_has_ended(r->perf, &status);
	const char *complaint = perf_complaint(r->perf);
	if (ended)
		error_format(err, ECHILD, "perf %s%s%s", child_describe(status).text,
			     *complaint ? ": " : "", complaint);
	else
		error_format(err, ETIMEDOUT, "perf did not %s within %s%s%s", task,
			     units_duration(r->config.timeout).text, *complaint ? ": " : "",
			     complaint);
}

// False if perf's rings were sized for BPF's samples, and must now take its own larger ones.
static bool attach_bpf(struct recorder *r)
{
	struct error err;
	bool expected = r->expects_bpf;
	r->expects_bpf = r->stats.assisted =
		r->config.assist && assist_attach(r->config.assist, perf_pid(r->perf), &err);
	if (r->config.assist && !r->stats.assisted)
		log_once(LOG_LEVEL_WARNING, "%s; " ASSIST_FALLBACK, err.text);
	return r->stats.assisted || !expected;
}

static void look_while_starting(struct recorder *r)
{
	bool ended = perf_has_ended(r->perf, NULL);
	bool ready = !ended && perf_is_ready(r->perf);
	if (ready && !attach_bpf(r)) {
		perf_signal(r->perf, SIGKILL);
		enter(r, DOWN);
	} else if (ready) {
		log_debug("perf is recording as pid %d in %s, with rings of %s", perf_pid(r->perf),
			  r->scratch->path, units_size(r->sizes.ring).text);
		scratch_save_header(r->scratch);
		enter(r, RECORDING);
		r->ever_started = true;
		r->horizon = r->entered;
		if (r->paused)
			recorder_replace(r, OUTAGE_PAUSED);
		else if (r->spawned_period != r->stats.period)
			recorder_replace(r, OUTAGE_RATE);
		r->hooks.started(r->hooks.context, r->spawned, r->spawned_period);
	} else if (r->finishing) {
		perf_signal(r->perf, SIGKILL);
		conclude(r, NULL);
	} else if (ended && perf_was_refused_rings(r->perf) && r->sizes.ring > SIZES_MIN_RING) {
		r->ring_cap = r->sizes.ring / 2;
		if (r->ring_cap < r->sizes.usual_ring)
			log_once(LOG_LEVEL_WARNING,
				 "perf may not lock rings of %s, so smaller ones are used and "
				 "samples may be lost. Grant CAP_IPC_LOCK",
				 units_size(r->sizes.ring).text);
		enter(r, DOWN);
	} else if (ended || r->waited > r->config.timeout) {
		struct error err;
		describe_failure(r, "start", &err);
		perf_signal(r->perf, SIGKILL);
		fail_to_start(r, &err);
	}
}

static void hand_over(struct recorder *r, int fd, bool salvaged)
{
	struct stat status = { 0 };
	fstat(fd, &status);
	r->hooks.rotated(r->hooks.context,
			 (struct recording){ fd, status.st_size, r->horizon, salvaged });
}

static void take_finished_files(struct recorder *r)
{
	for (int fd; (fd = scratch_take_finished(r->scratch)) >= 0;) {
		r->stats.rotations++;
		if (!r->settled_memory)
			r->settled_memory = perf_usage(r->perf).private_bytes;
		if (r->state == ROTATING) {
			r->horizon = MAX(r->horizon, r->entered - RECORDER_HOLD_BACK);
			enter(r, RECORDING);
		} else if (r->state == ENDING) {
			r->horizon = r->entered;
		}
		hand_over(r, fd, false);
	}
}

static void abandon_perf(struct recorder *r)
{
	struct error err;
	describe_failure(r, r->state == ENDING ? "end" : "rotate its file", &err);
	log_warning("%s%s", err.text, r->finishing ? "" : "; starting another");
	perf_signal(r->perf, SIGKILL);
	enter(r, ENDING); // So that the hook cannot ask for a rotation.
	int64_t age;
	int fd = scratch_take_unfinished(r->scratch, &age);
	if (fd >= 0) {
		r->horizon = MAX(r->horizon, r->entered - MAX(age, RECORDER_HOLD_BACK));
		hand_over(r, fd, true);
	}
	report_outage(r, err.code == ETIMEDOUT ? OUTAGE_STALLED : OUTAGE_EXITED);
}

static int64_t memory_limit(const struct recorder *r)
{
	if (r->config.memory_limit)
		return r->config.memory_limit;
	return r->settled_memory ? r->settled_memory + ALLOWED_GROWTH : FIRST_MEMORY_LIMIT;
}

static void inspect(struct recorder *r)
{
	int64_t memory = perf_usage(r->perf).private_bytes;
	if (memory > memory_limit(r)) {
		log_warning("perf has grown to %s; starting another", units_size(memory).text);
		recorder_replace(r, OUTAGE_GREW);
	}
	cpu_list online = { 0 };
	cpus_read(&online);
	if (cpus_gained(&r->cpus, &online)) {
		log_info("a CPU came online; starting another perf");
		recorder_replace(r, OUTAGE_NEW_CPU);
	}
	vec_free(&r->cpus);
	r->cpus = online;
}

static void look_while_recording(struct recorder *r, int64_t now)
{
	if (now >= r->next_inspection) {
		inspect(r);
		r->next_inspection =
			clock_next_beat(MAX(SECOND, (int64_t)r->cpus.count * 40 * MILLISECOND));
	}
	r->stats.live_bytes = scratch_live_bytes(r->scratch);
	if (r->finishing || r->replacing) {
		enter(r, ENDING);
		perf_signal(r->perf, SIGTERM);
		perf_ping(r->perf);
	} else if (r->stats.live_bytes >= r->sizes.budget) {
		r->stats.early_rotations++;
		recorder_rotate(r);
	}
}

static void look_while_running(struct recorder *r, int64_t now)
{
	// In this order, so that no file can appear after the last look for one.
	bool ended = perf_has_ended(r->perf, NULL);
	take_finished_files(r);
	bool ended_well = ended && r->state == ENDING && r->horizon == r->entered;
	if (ended_well && r->finishing)
		conclude(r, NULL);
	else if (ended_well)
		report_outage(r, r->why_replacing);
	else if (ended || (r->state != RECORDING && r->waited > r->config.timeout))
		abandon_perf(r);
	else if (r->state == RECORDING)
		look_while_recording(r, now);
}

static int64_t next_look(const struct recorder *r, int64_t now)
{
	if (r->state == DOWN && (r->finishing || !r->perf || !perf_pid(r->perf))) {
		if (r->finishing || (r->paused && !r->told_of_pause))
			return now;
		return r->paused ? now + HOUR : r->next_start;
	}
	if (r->state != RECORDING || perf_is_ending(r->perf))
		return now + POLL;
	int64_t room = MAX(r->sizes.budget - r->stats.live_bytes, r->sizes.budget / 8);
	int64_t pace = sizes_per_second(joint_period(r, r->stats.period), r->config.stack_bytes,
					r->cpus.count);
	int64_t until_full = room * 1000 / pace * MILLISECOND;
	return MIN(now + MAX(until_full, POLL), r->next_inspection);
}

// Runs on the timer, and whenever perf says anything, as it does right after each rename.
static void look(void *context)
{
	struct recorder *r = context;
	int64_t now = clock_monotonic();
	r->waited += MIN(now - r->last_look, 10 * POLL);
	r->last_look = now;
	if (r->state == DOWN)
		look_while_down(r, now);
	else if (r->state == STARTING)
		look_while_starting(r);
	else if (r->state != FINISHED)
		look_while_running(r, now);
	if (r->state != FINISHED)
		loop_schedule(r->loop, &r->timer, next_look(r, now));
}

struct recorder *recorder_create(const struct recorder_config *config, struct loop *loop,
				 struct recorder_hooks hooks)
{
	struct recorder *r = mem_zeroed(1, sizeof(*r));
	*r = (struct recorder){ *config,
				hooks,
				loop,
				.timer = { look, r },
				.stats.period = config->period,
				.ring_cap = INT64_MAX,
				.expects_bpf = config->assist != NULL };
	look_soon(r);
	return r;
}

void recorder_destroy(struct recorder *r)
{
	if (!r)
		return;
	loop_cancel(r->loop, &r->timer);
	perf_destroy(r->perf);
	scratch_destroy(r->scratch);
	vec_free(&r->cpus);
	free(r);
}

bool recorder_rotate(struct recorder *r)
{
	if (r->state == RECORDING) {
		enter(r, ROTATING);
		perf_signal(r->perf, SIGUSR2);
		perf_ping(r->perf);
		loop_schedule(r->loop, &r->timer, r->entered + POLL);
	}
	return r->state == ROTATING || r->state == ENDING;
}

bool recorder_set_period(struct recorder *r, int64_t period)
{
	r->stats.period = period;
	if (r->state != RECORDING && r->state != ROTATING)
		return false;
	look_soon(r); // The live file may now fill sooner.
	struct error err;
	int64_t frequency = MAX(SECOND / MAX(period, r->config.period), 1);
	if (perf_set_rates(r->perf, &r->scratch->header, period, frequency, &err))
		return true;
	log_once(LOG_LEVEL_INFO, "%s; perf is restarted for each change of rate", err.text);
	recorder_replace(r, OUTAGE_RATE);
	return false;
}

void recorder_replace(struct recorder *r, enum outage why)
{
	if (r->state != RECORDING && r->state != ROTATING)
		return;
	r->replacing = true;
	r->why_replacing = why;
	look_soon(r);
}

void recorder_set_paused(struct recorder *r, bool paused)
{
	if (paused == r->paused)
		return;
	r->paused = paused;
	r->told_of_pause = false;
	r->backoff = r->next_start = 0;
	if (paused)
		recorder_replace(r, OUTAGE_PAUSED);
	look_soon(r);
}

void recorder_finish(struct recorder *r)
{
	r->finishing = true;
	look_soon(r);
}

struct recorder_stats recorder_stats(const struct recorder *r)
{
	struct recorder_stats stats = r->stats;
	stats.recording = r->state == RECORDING || r->state == ROTATING;
	stats.pid = r->perf ? perf_pid(r->perf) : 0;
	stats.resting = r->paused && r->state == DOWN && !stats.pid;
	stats.cpus = r->cpus.count;
	stats.budget = r->sizes.budget;
	stats.ring = r->sizes.ring;
	if (stats.ring)
		stats.shortest_period = sizes_shortest_period(stats.ring, usual_stack(r));
	return stats;
}

struct usage recorder_usage(const struct recorder *r)
{
	struct usage usage = r->perf ? perf_usage(r->perf) : (struct usage){ 0 };
	usage.cpu += r->earlier_cpu;
	return usage;
}
