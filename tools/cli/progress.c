#include "tools/cli/progress.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/workers.h"

#define TICK (500 * MILLISECOND)
#define USUAL_COLUMNS 80

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // Guards the work and the line.
static char work[512]; // Empty while hidden.

static void draw(int64_t elapsed)
{
	struct winsize window = { 0 };
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	char line[sizeof(work) + 32];
	snprintf(line, sizeof(line), "%" PRId64 "s %s", elapsed / SECOND, work);
	// A line that wrapped could not be erased. No character is wider than its bytes are many.
	size_t columns = window.ws_col ? window.ws_col : USUAL_COLUMNS;
	line[MIN(columns, sizeof(line)) - 1] = 0;
	log_status(line);
}

// A thread, so that the line moves even while one large input holds the command up.
static void *tick(__attribute__((unused)) void *context)
{
	int64_t start = clock_monotonic();
	for (struct timespec pause = clock_to_timespec(TICK);;) {
		nanosleep(&pause, NULL);
		pid_t foreground = tcgetpgrp(STDERR_FILENO);
		pthread_mutex_lock(&lock);
		if (*work && (foreground < 0 || foreground == getpgrp()))
			draw(clock_monotonic() - start);
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

static void start_ticking(void)
{
	const char *terminal = getenv("TERM");
	pthread_t thread;
	if (isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0) &&
	    thread_start(&thread, "progress", tick, NULL, &(struct error){ 0 }))
		pthread_detach(thread);
}

void progress_show(const char *fmt, ...)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_ticking);
	va_list args;
	va_start(args, fmt);
	pthread_mutex_lock(&lock);
	vsnprintf(work, sizeof(work), fmt, args);
	pthread_mutex_unlock(&lock);
	va_end(args);
}

void progress_hide(void)
{
	pthread_mutex_lock(&lock);
	*work = 0;
	log_status(NULL);
	pthread_mutex_unlock(&lock);
}
