// The life of the trigger, and what the rest of the agent tells it. For the loop's thread.
#pragma once

#include "agent/config.h"
#include "agent/export/export.h"
#include "agent/pipeline/pipeline.h"
#include "agent/trigger/spans.h"
#include "agent/trigger/trigger.h"

// The config and the spans are borrowed. It refuses requests until trigger_begin().
struct trigger *trigger_create(const struct config *config, struct spans *spans, struct loop *loop,
			       struct error *err);
void trigger_destroy(struct trigger *trigger); // Accepts NULL. Once it has drained, if it began.

// Once the first window is open.
void trigger_begin(struct trigger *trigger, struct pipeline *pipeline, struct exporter *exporter);
// For the pipeline's hook of that name.
void trigger_encoded(struct trigger *trigger, const struct window *window, bool closed,
		     struct buf bytes);
void trigger_tend(struct trigger *trigger); // For the hook off_cpu_changed.

// Takes a named copy that nobody waits for. The name is `source`, the host and the time.
bool trigger_keep(struct trigger *trigger, const char *source, int64_t last, const char *reason,
		  struct error *err);

// Refuses further requests, and ends the windows of those that wait now.
void trigger_finish(struct trigger *trigger);
// Once the pipeline has finished. Calls `done`, in a later turn of the loop, when all are answered.
void trigger_drain(struct trigger *trigger, void (*done)(void *context), void *context);

// Appends Prometheus text.
void trigger_write_metrics(struct trigger *trigger, struct buf *out);
