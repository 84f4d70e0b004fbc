#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define ERASE_LINE "\r\033[K"
#define READER_PATIENCE_MS 500

const char *const log_level_names[] = { "debug", "info", "warning", "error", NULL };
const char *const log_format_names[] = { "text", "json", NULL };

static enum log_format chosen_format = LOG_FORMAT_PLAIN;
static enum log_level least_level = LOG_LEVEL_INFO;
static atomic_bool status_shown;

void log_configure(enum log_format format, enum log_level least)
{
	chosen_format = format;
	least_level = least;
}

static void write_line(enum log_level level, const char *message)
{
	SCOPED(buf_deinit) struct buf line = { 0 };
	buf_puts(&line, status_shown ? ERASE_LINE : "");
	struct units_text now = units_time(clock_wall());
	if (chosen_format == LOG_FORMAT_JSON) {
		buf_printf(&line, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":", now.text,
			   log_level_names[level]);
		text_append_json(&line, message);
		buf_puts(&line, "}");
	} else {
		if (chosen_format == LOG_FORMAT_TEXT)
			buf_printf(&line, "%s %s: ", now.text, log_level_names[level]);
		else
			buf_printf(&line, "%s: %s", program_invocation_short_name,
				   level == LOG_LEVEL_WARNING ? "warning: " : "");
		text_append_clean(&line, message, strlen(message));
	}
	buf_puts(&line, "\n");
	file_write_fd(STDERR_FILENO, line.data, line.size, &(struct error){ 0 });
}

static bool has_room(int patience_ms)
{
	return poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, patience_ms) != 0;
}

// A daemon must go on working when whatever reads its log has stalled.
static void write_or_drop(enum log_level level, const char *message)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static unsigned long long dropped;
	pthread_mutex_lock(&lock);
	if (dropped && has_room(0)) {
		char note[96];
		snprintf(note, sizeof(note), "messages dropped while the log was not read: %llu",
			 dropped);
		write_line(LOG_LEVEL_WARNING, note);
		dropped = 0;
	}
	if (!dropped && has_room(READER_PATIENCE_MS))
		write_line(level, message);
	else
		dropped++;
	pthread_mutex_unlock(&lock);
}

void log_write(enum log_level level, const char *fmt, ...)
{
	if (level < least_level)
		return;
	int saved = errno;
	char message[2048];
	va_list args;
	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	if (chosen_format == LOG_FORMAT_PLAIN)
		write_line(level, message);
	else
		write_or_drop(level, message);
	errno = saved;
}

void log_status(const char *text)
{
	if (!atomic_exchange(&status_shown, text != NULL) && !text)
		return;
	SCOPED(buf_deinit) struct buf line = { 0 };
	buf_puts(&line, ERASE_LINE);
	text_append_clean(&line, text, text ? strlen(text) : 0);
	file_write_fd(STDERR_FILENO, line.data, line.size, &(struct error){ 0 });
}

bool log_is_due(_Atomic int64_t *next, int64_t period)
{
	int64_t now = clock_monotonic(), due = atomic_load(next);
	return now >= due && atomic_compare_exchange_strong(next, &due, now + period);
}
