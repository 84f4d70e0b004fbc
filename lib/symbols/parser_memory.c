#include "symbols/parser_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "base/resident.h"
#include "base/vec.h"

#define CHECK_EVERY_US 4000 // Of CPU time, so an idle parser is never woken.

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void); // ASan keeps the pages that are freed.
#endif

struct usage {
	size_t heap, mapped, data;
};

// All that follows parser_memory_start() also runs in a signal handler.
static struct {
	int statm, maps;
	size_t budget, page_size;
	struct usage baseline;
	VEC(uintptr_t) own_mappings; // Of the program and its libraries.
	atomic_flag busy;
} self = { .busy = ATOMIC_FLAG_INIT };

static size_t take_number(const char **text, unsigned base)
{
	static const char digits[] = "0123456789abcdef";
	size_t value = 0;
	for (const char *digit; (digit = memchr(digits, **text, base)); ++*text)
		value = value * base + (digit - digits);
	*text += **text != 0;
	return value;
}

static struct usage measure(void)
{
	char text[160] = "";
	size_t fields[6] = { 0 }; // Size, resident, file-backed, text, 0, data.
	const char *at = pread(self.statm, text, sizeof(text) - 1, 0) > 0 ? text : "";
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = take_number(&at, 10) * self.page_size;
	struct usage usage = { .heap = fields[1] - fields[2],
			       .mapped = fields[2],
			       .data = fields[5] };
#ifdef __SANITIZE_ADDRESS__
	usage.heap = __sanitizer_get_current_allocated_bytes();
#endif
	return usage;
}

// Visits what is mapped read-only from offset 0, which is how the parser maps a whole file.
static void each_whole_file(void (*visit)(uintptr_t start, size_t size))
{
	static const char wanted[] = "r--p 00000000 ";
	char chunk[4096], line[64] = "";
	size_t length = 0;
	ssize_t size;
	for (off_t offset = 0; (size = pread(self.maps, chunk, sizeof(chunk), offset)) > 0;
	     offset += size) {
		for (const char *c = chunk; c < chunk + size; c++) {
			if (*c != '\n') {
				line[length] = *c;
				length += length < sizeof(line) - 1;
				continue;
			}
			line[length] = 0;
			length = 0;
			const char *at = line;
			uintptr_t start = take_number(&at, 16), end = take_number(&at, 16);
			if (!strncmp(at, wanted, sizeof(wanted) - 1))
				visit(start, end - start);
		}
	}
}

static void note_own(uintptr_t start, size_t size)
{
	(void)size;
	vec_push(&self.own_mappings, start);
}

// The pages stay in the page cache, and come back when they are next read.
static void drop_pages(uintptr_t start, size_t size)
{
	vec_each(own, &self.own_mappings)
		if (*own == start)
			return;
	madvise((void *)start, size, MADV_DONTNEED);
}

bool parser_memory_fit(void)
{
	if (atomic_flag_test_and_set(&self.busy))
		return true;
	struct usage now = measure();
	size_t heap = now.heap - MIN(now.heap, self.baseline.heap);
	size_t mapped = now.mapped - MIN(now.mapped, self.baseline.mapped);
	// Pages have a quarter. They go at half of that, as one fault can map megabytes of a file.
	size_t page_room = self.budget / 4;
	if (mapped > page_room / 2) {
		each_whole_file(drop_pages);
		self.baseline.mapped = measure().mapped; // More of our own code may have been run.
	}
	atomic_flag_clear(&self.busy);
	return heap <= self.budget - page_room;
}

static void on_tick(int number)
{
	(void)number;
#ifndef __SANITIZE_ADDRESS__ // Its count of the heap takes a lock.
	int saved = errno;
	parser_memory_fit();
	errno = saved;
#endif
}

// If the cgroup runs out of memory, it is the parser that should go.
static void volunteer_for_oom(void)
{
	SCOPED(fd_release) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	(void)!write(fd, "1000", 4);
}

bool parser_memory_start(size_t budget, size_t *data_size, struct error *err)
{
	self.statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	self.maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	if (self.statm < 0 || self.maps < 0)
		return error_set(err, errno, "open /proc/self: %m");
	volunteer_for_oom();
	self.budget = budget;
	self.page_size = sysconf(_SC_PAGESIZE);
	each_whole_file(note_own);
	resident_trim();
	self.baseline = measure();
	*data_size = self.baseline.data;
	struct timeval period = { .tv_usec = CHECK_EVERY_US };
	sigaction(SIGPROF, &(struct sigaction){ .sa_handler = on_tick, .sa_flags = SA_RESTART },
		  NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){ period, period }, NULL);
	return true;
}
