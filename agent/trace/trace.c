#include "agent/trace/trace.h"

struct trace_config {
	struct option_spec table[1];
};

struct trace_config *trace_config_create(void)
{
	return mem_zeroed(1, sizeof(struct trace_config));
}

void trace_config_destroy(struct trace_config *config)
{
	free(config);
}

const struct option_spec *trace_config_options(const struct trace_config *config)
{
	return config->table;
}

bool trace_config_check(struct trace_config *config, struct error *err)
{
	return config && err;
}

bool tracer_create(const struct trace_config *config, struct scouts *scouts, struct tracer **out,
		   struct error *err)
{
	*out = NULL;
	return config && scouts && err;
}

void tracer_destroy(struct tracer *tracer)
{
	free(tracer);
}

void tracer_write_metrics(struct tracer *tracer, struct buf *out)
{
	(void)tracer;
	(void)out;
}
