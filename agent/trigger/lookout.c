#include "agent/trigger/lookout.h"

#include <math.h>

#include "agent/trigger/rule.h"
#include "base/file.h"
#include "base/metrics.h"
#include "host/cpus.h"

#define LEAD_IN (10 * SECOND) // A snapshot also shows this much from before the rule's time.
#define READINGS 4 // In the time of the shortest rule, within the two limits below.
#define SHORTEST_PERIOD (100 * MILLISECOND)
#define LONGEST_PERIOD SECOND
#define PATIENCE MINUTE // For a gauge to give a value, before that is warned of.

struct watch {
	const char *text;
	struct rule rule;
	uint64_t fired;
	int64_t warn_at;
};

struct lookout {
	const struct config *config;
	struct loop *loop;
	struct gpu *gpu;
	struct trigger *trigger;
	struct loop_timer timer;
	VEC(struct watch) watches;
	bool wanted[GAUGES];
	int64_t period, time;
	int64_t totals[GAUGES]; // Nanoseconds at the last reading; -1 if not known.
};

// The values since the last reading. A GPU's rule goes by the one that is furthest its way.
struct reading {
	double least, most;
};

// How long some task has been stalled for want of the resource.
static int64_t read_pressure(const char *gauge)
{
	SCOPED(mem_release)
	char *path = mem_printf("/proc/pressure/%.*s", (int)strcspn(gauge, "_"), gauge);
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (!file_read(AT_FDCWD, path, 4 * KIB, &text, &(struct error){ 0 }))
		return -1;
	const char *total = strstr(buf_text(&text), "total=");
	return total ? (int64_t)(strtoull(total + strlen("total="), NULL, 10) * MICROSECOND &
				 INT64_MAX)
		     : -1;
}

static struct reading read_gauge(struct lookout *l, enum gauge gauge, int64_t now)
{
	struct reading reading = { NAN, NAN };
	if (gauge == GAUGE_GPU)
		return gpu_utilization(l->gpu, &reading.least, &reading.most)
			       ? reading
			       : (struct reading){ NAN, NAN };
	int64_t before = l->totals[gauge];
	l->totals[gauge] =
		gauge == GAUGE_CPU ? cpus_busy_time() : read_pressure(gauge_names[gauge]);
	if (!l->time || before < 0 || l->totals[gauge] < before)
		return reading;
	double whole = (double)(now - l->time) *
		       (double)(gauge == GAUGE_CPU ? MAX(sysconf(_SC_NPROCESSORS_ONLN), 1) : 1);
	reading.least = reading.most = MIN(100 * (double)(l->totals[gauge] - before) / whole, 100);
	return reading;
}

static void judge(struct lookout *l, struct watch *watch, struct reading reading, int64_t now)
{
	struct rule *rule = &watch->rule;
	const char *gauge = gauge_names[rule->gauge];
	double value = rule->above ? reading.most : reading.least;
	if (!isnan(value)) {
		watch->warn_at = now + PATIENCE;
	} else if (now >= watch->warn_at) {
		log_warning("the rule \"%s\" does nothing, since this host does not report %s",
			    watch->text, gauge);
		watch->warn_at = INT64_MAX;
	}
	if (!rule_update(rule, value, l->time ? l->time : now, now, l->config->rule_cooldown))
		return;
	watch->fired++;
	SCOPED(mem_release) char *reason = mem_printf("%s (now %.0f%%)", watch->text, value);
	struct error err;
	if (trigger_keep(l->trigger, gauge, rule->length + LEAD_IN, reason, &err))
		log_info("taking a snapshot because %s", reason);
	else
		log_warning("no snapshot is taken for %s: %s", reason, err.text);
}

static void look(void *context)
{
	struct lookout *l = context;
	int64_t now = clock_monotonic();
	struct reading readings[GAUGES] = { 0 };
	for (enum gauge gauge = 0; gauge < GAUGES; gauge++)
		if (l->wanted[gauge])
			readings[gauge] = read_gauge(l, gauge, now);
	vec_each(watch, &l->watches)
		judge(l, watch, readings[watch->rule.gauge], now);
	l->time = now;
	loop_schedule(l->loop, &l->timer, now + l->period);
}

struct lookout *lookout_create(const struct config *config, struct loop *loop, struct gpu *gpu,
			       struct trigger *trigger)
{
	struct lookout *l = mem_zeroed(1, sizeof(*l));
	*l = (struct lookout){ config, loop, gpu, trigger, { look, l }, .period = LONGEST_PERIOD };
	vec_each(text, &config->rules) {
		struct watch watch = { *text, .warn_at = clock_monotonic() + PATIENCE };
		bool repeated = false;
		vec_each(other, &l->watches)
			repeated |= strcmp(other->text, *text) == 0;
		if (repeated || !rule_parse(*text, &watch.rule, &(struct error){ 0 }))
			continue; // config_load() has refused the wrong ones.
		vec_push(&l->watches, watch);
		l->wanted[watch.rule.gauge] = true;
		l->period = MAX(MIN(l->period, watch.rule.length / READINGS), SHORTEST_PERIOD);
	}
	if (l->watches.count)
		loop_schedule(loop, &l->timer, 0);
	return l;
}

void lookout_destroy(struct lookout *l)
{
	if (!l)
		return;
	loop_cancel(l->loop, &l->timer);
	vec_free(&l->watches);
	free(l);
}

void lookout_write_metrics(const struct lookout *l, struct buf *out)
{
	static const char name[] = "perfsnap_agent_rule_snapshots_total";
	if (!l || !l->watches.count)
		return;
	metrics_header(out, name, "counter", "Snapshots that a rule asked for.");
	vec_each(watch, &l->watches)
		metrics_value(out, name, (const char *const[]){ "rule", watch->text, NULL },
			      watch->fired);
}
