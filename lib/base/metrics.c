#include "base/metrics.h"

void metrics_header(struct buf *out, const char *name, const char *type, const char *help)
{
	buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metrics_value(struct buf *out, const char *name, const char *const *labels, double value)
{
	buf_puts(out, name);
	for (size_t i = 0; labels && labels[i]; i += 2) {
		buf_printf(out, "%c%s=\"", i ? ',' : '{', labels[i]);
		for (const char *at = labels[i + 1]; *at; at++) {
			if (*at == '\\' || *at == '"' || *at == '\n')
				buf_puts(out, "\\");
			buf_append(out, *at == '\n' ? "n" : at, 1);
		}
		buf_puts(out, labels[i + 2] ? "\"" : "\"}");
	}
	buf_printf(out, " %.15g\n", value);
}

void metrics_counter(struct buf *out, const char *name, const char *help, double value)
{
	metrics_header(out, name, "counter", help);
	metrics_value(out, name, NULL, value);
}

void metrics_gauge(struct buf *out, const char *name, const char *help, double value)
{
	metrics_header(out, name, "gauge", help);
	metrics_value(out, name, NULL, value);
}
