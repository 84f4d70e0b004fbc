#include "agent/trace/trace.h"

#include <errno.h>
#include <signal.h>

#include "agent/trace/prober.h"
#include "base/clock.h"
#include "base/metrics.h"

#define FLUSH_PERIOD (100 * MILLISECOND)
#define FLUSH_PAUSE (20 * MILLISECOND) // Within a round, for perf to empty its ring.
#define MAX_PID (1 << 22)

struct trace_config {
	text_list functions;
	int64_t stacks;
	struct trace_scope scope;
	struct option_spec table[5];
};

struct tracer {
	struct scouts *scouts;
	struct loop *loop;
	struct calls_program *program;
	struct prober *prober;
	struct loop_timer flush;
	uint64_t round;
};

struct trace_config *trace_config_create(void)
{
	struct trace_config *config = mem_zeroed(1, sizeof(*config));
	*config = (struct trace_config){
		.stacks = 200,
		.table = { { "gpu-trace", OPTION_LIST, &config->functions, "NAMES",
			     "count and time calls of GPU APIs: hip, hsa, kfd, cuda, or functions "
			     "by "
			     "name or glob; -NAME excludes" },
			   { "gpu-trace-library", OPTION_LIST, &config->scope.libraries, "GLOB",
			     "trace only libraries at or below such a path" },
			   { "gpu-trace-pid", OPTION_INTEGER, &config->scope.pid, "PID",
			     "trace only this process", 0, MAX_PID },
			   { "gpu-trace-stacks", OPTION_INTEGER, &config->stacks, "N",
			     "the most stacks to take of traced calls in a second", 1, 100000 } },
	};
	return config;
}

void trace_config_destroy(struct trace_config *config)
{
	if (config)
		choice_deinit(&config->scope.choice);
	free(config);
}

const struct option_spec *trace_config_options(const struct trace_config *config)
{
	return config->table;
}

bool trace_config_check(struct trace_config *config, struct error *err)
{
	struct trace_scope *scope = &config->scope;
	if (!choice_init(&scope->choice, &config->functions, err))
		return error_wrap(err, "--gpu-trace");
	if (!scope->choice.terms.count && (scope->libraries.count || scope->pid))
		return error_set(err, EINVAL, "--gpu-trace-%s needs --gpu-trace",
				 scope->pid ? "pid" : "library");
	vec_each(glob, &scope->libraries)
		if (**glob != '/' && **glob != '*')
			return error_set(err, EINVAL,
					 "--gpu-trace-library: \"%.100s\" must begin with / or *",
					 *glob);
	return true;
}

static void flush(void *context)
{
	struct tracer *tracer = context;
	bool more = calls_flush(tracer->program, tracer->round);
	tracer->round += !more;
	loop_schedule(tracer->loop, &tracer->flush,
		      clock_monotonic() + (more ? FLUSH_PAUSE : FLUSH_PERIOD));
}

static void on_mapped(void *context, const struct file_claim *claim, const struct witness *witness)
{
	prober_mapped(((struct tracer *)context)->prober, claim, witness);
}

// The first comes once perf records, so no probe is in place before its calls can be.
static void on_rescan(void *context)
{
	prober_rescan(((struct tracer *)context)->prober);
}

bool tracer_create(const struct trace_config *config, struct scouts *scouts, struct tracer **out,
		   struct error *err)
{
	const struct scout_host *host = scouts_host(scouts);
	const struct trace_scope *scope = &config->scope;
	*out = NULL;
	if (!scope->choice.terms.count)
		return true;
	if (!host->assist)
		return error_set(err, ENOTSUP, "--gpu-trace needs BPF, and so --stacks auto");
	if (scope->pid && kill((pid_t)scope->pid, 0) < 0 && errno == ESRCH)
		return error_set(err, ESRCH, "--gpu-trace-pid: there is no process %lld",
				 (long long)scope->pid);
	struct tracer *tracer = *out = mem_zeroed(1, sizeof(*tracer));
	*tracer = (struct tracer){ scouts, host->loop, .flush = { flush, tracer }, .round = 1 };
	tracer->program =
		calls_program_create(host->assist, config->stacks, (pid_t)scope->pid, err);
	if (!tracer->program ||
	    !(tracer->prober = prober_create(scope, tracer->program, host->pins, err)))
		return error_wrap(err, "--gpu-trace");
	scouts_listen(scouts, (struct scout_listener){ on_mapped, on_rescan, tracer });
	flush(tracer);
	return true;
}

void tracer_finish(struct tracer *tracer)
{
	if (!tracer)
		return;
	for (tracer->round++; calls_flush(tracer->program, tracer->round);)
		continue;
}

void tracer_set_paused(struct tracer *tracer, bool paused)
{
	if (tracer)
		prober_set_paused(tracer->prober, paused);
}

void tracer_destroy(struct tracer *tracer)
{
	if (!tracer)
		return;
	scouts_listen(tracer->scouts, (struct scout_listener){ 0 });
	loop_cancel(tracer->loop, &tracer->flush);
	if (!prober_destroy(tracer->prober)) {
		log_error("the kernel is still removing probes, so ending without waiting");
		_exit(EXIT_FAILURE);
	}
	calls_program_destroy(tracer->program);
	free(tracer);
}

void tracer_write_metrics(struct tracer *tracer, struct buf *out)
{
	if (!tracer)
		return;
	struct prober_stats stats = prober_stats(tracer->prober);
	metrics_gauge(out, "perfsnap_agent_traced_libraries", "Files of GPU libraries with probes.",
		      (double)stats.libraries);
	metrics_gauge(out, "perfsnap_agent_traced_functions", "Their functions that are counted.",
		      (double)stats.functions);
	metrics_gauge(out, "perfsnap_agent_trace_probes", "Probes on entries and exits.",
		      (double)stats.probes);
	metrics_counter(out, "perfsnap_agent_trace_failures_total",
			"Times that a library could not be probed, or not wholly.",
			(double)stats.failures);
}
