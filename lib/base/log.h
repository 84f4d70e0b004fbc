// Messages on standard error, one line each, from any thread. Control characters are removed.
#pragma once

#include <stdint.h>

#include "base/error.h"

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR };

enum log_format {
	LOG_FORMAT_TEXT, // 2026-01-02T03:04:05.678Z warning: message
	LOG_FORMAT_JSON, // {"time":...,"level":...,"message":...}
	LOG_FORMAT_PLAIN, // program: warning: message. The default, for commands.
};

// NULL-terminated, in the order of the enums, for options.
extern const char *const log_level_names[], *const log_format_names[];

// Call it before any thread starts. With TEXT or JSON, messages are dropped and counted once
// standard error has had no room for half a second.
void log_configure(enum log_format format, enum log_level least);

void log_write(enum log_level level, const char *fmt, ...) PRINTF(2, 3);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)

// For a terminal: shows a line that the next one, or any message, takes the place of. NULL erases
// it.
void log_status(const char *text);

// Whether `period` has passed since it last said yes for *next, which starts at 0.
bool log_is_due(_Atomic int64_t *next, int64_t period);

// Logs from this place at most once in `period` nanoseconds.
#define log_every(period, level, ...)                  \
	do {                                           \
		static _Atomic int64_t next_;          \
		if (log_is_due(&next_, period))        \
			log_write(level, __VA_ARGS__); \
	} while (0)

#define log_once(level, ...) log_every(INT64_MAX / 2, level, __VA_ARGS__)
