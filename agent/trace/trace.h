// Tracing of GPU APIs, by uprobes on the vendors' libraries. For the loop's thread.
#pragma once

#include "base/buf.h"
#include "base/options.h"
#include "runtimes/scouts.h"

struct trace_config;
struct tracer;

// The defaults, and the flags that change them. The table lasts as long as the config.
NEVER_NULL struct trace_config *trace_config_create(void);
void trace_config_destroy(struct trace_config *config);
const struct option_spec *trace_config_options(const struct trace_config *config);
bool trace_config_check(struct trace_config *config, struct error *err);

// Borrows all that it is given. *out is NULL when nothing is to be traced.
bool tracer_create(const struct trace_config *config, struct scouts *scouts, struct tracer **out,
		   struct error *err);
void tracer_destroy(struct tracer *tracer); // Accepts NULL, as do the next.
void tracer_finish(struct tracer *tracer); // Writes the last counts. Call it before perf ends.
void tracer_set_paused(struct tracer *tracer, bool paused); // Has no probes meanwhile.
void tracer_write_metrics(struct tracer *tracer, struct buf *out);
