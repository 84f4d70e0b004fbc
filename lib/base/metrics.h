// Writes Prometheus's text exposition format.
#pragma once

#include "base/buf.h"

// A metric with no labels. Counters' names end in _total.
void metrics_counter(struct buf *out, const char *name, const char *help, double value);
void metrics_gauge(struct buf *out, const char *name, const char *help, double value);

// A metric with labels: its header once, then each value. `labels` is key, value, ..., NULL.
void metrics_header(struct buf *out, const char *name, const char *type, const char *help);
void metrics_value(struct buf *out, const char *name, const char *const *labels, double value);
