#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *err, int code, const char *fmt, ...)
{
	int saved = errno;
	va_list args;
	va_start(args, fmt);
	vsnprintf(err->text, sizeof(err->text), fmt, args);
	va_end(args);
	err->code = code;
	errno = saved;
}

void error_prefix(struct error *err, const char *fmt, ...)
{
	char context[sizeof(err->text) / 2], cause[sizeof(err->text)];
	va_list args;
	va_start(args, fmt);
	vsnprintf(context, sizeof(context), fmt, args);
	va_end(args);
	memcpy(cause, err->text, sizeof(cause));
	error_format(err, err->code, "%s: %s", context, cause);
}
