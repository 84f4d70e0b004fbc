#include "runtimes/hotspot/probe.h"

#include <errno.h>
#include <stdio.h>

#include "base/file.h"

#define LANE (UINT64_C(0x4a564d) << 40) // Plus the pid. No device has such a number.
#define STAT_FIELDS_BEFORE_START 20 // From the end of the name.
#define START_ERROR (20 * MILLISECOND)

static _Atomic unsigned running;

// In Unix nanoseconds, or INT64_MAX.
static int64_t start_time(int dir)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (!file_read(dir, "stat", 64 * KIB, &text, &(struct error){ 0 }))
		return INT64_MAX;
	const char *at = strrchr(buf_text(&text), ')');
	for (unsigned i = 0; at && i < STAT_FIELDS_BEFORE_START; i++)
		at = strchr(at + 1, ' ');
	int64_t boot = clock_wall();
	boot -= clock_read(CLOCK_BOOTTIME);
	return at ? boot + strtoll(at, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK)) : INT64_MAX;
}

static int open_memory(struct probe *probe, int32_t tid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", tid);
	SCOPED(fd_release) int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0 || start_time(dir) - START_ERROR > probe->target.seen)
		return ESRCH;
	fd_release(&probe->peek.fd);
	probe->peek.fd = openat(dir, "mem", O_RDONLY | O_CLOEXEC);
	if (probe->peek.fd < 0)
		return errno == ENOENT ? ESRCH : errno;
	peek_begin(&probe->peek);
	peek_u64(&probe->peek, probe->target.structs); // After an exec, nothing is mapped there.
	probe->peek.ended = false;
	return probe->peek.failed ? ESRCH : 0;
}

static void attach(struct probe *probe)
{
	struct peek *peek = &probe->peek;
	const struct probe_target *target = &probe->target;
	probe->error = open_memory(probe, target->pid);
	if (probe->error == ESRCH && target->tid != target->pid)
		probe->error = open_memory(probe, target->tid);
	if (probe->error || !layout_read(&probe->layout, peek, target->structs, target->types))
		return;
	probe->low = peek_u64(peek, probe->layout.at_low_bound);
	probe->high = peek_u64(peek, probe->layout.at_high_bound);
}

static void run(struct opener_job *job)
{
	struct probe *probe = (struct probe *)job;
	struct peek *peek = &probe->peek;
	int64_t start = clock_monotonic();
	running++;
	peek_begin(peek);
	if (probe->task == PROBE_ATTACH) {
		attach(probe);
	} else if (probe->task == PROBE_BLOB) {
		probe->blob = blob_read(&probe->layout, peek, probe->address);
	} else if (probe->task == PROBE_METHOD) {
		probe->method = method_read(&probe->layout, peek, probe->address);
	} else {
		vec_each(check, &probe->checks) {
			peek->failed = false;
			check->holds = peek_seals_hold(peek, check->seals);
		}
	}
	running--;
	probe->spent = clock_monotonic() - start;
}

static void discard(struct opener_job *job)
{
	probe_destroy((struct probe *)job);
}

struct probe *probe_create(const struct probe_target *target)
{
	struct probe *probe = mem_zeroed(1, sizeof(*probe));
	probe->target = *target;
	probe->peek.fd = -1;
	return probe;
}

void probe_destroy(struct probe *probe)
{
	if (!probe)
		return;
	fd_release(&probe->peek.fd);
	blob_destroy(probe->blob);
	method_release(probe->method);
	vec_free(&probe->checks);
	free(probe);
}

bool probe_run(struct probe *probe, struct opener *opener, enum probe_task task)
{
	if (running >= PROBE_MAX_BLOCKED) {
		probe_destroy(probe);
		return false;
	}
	probe->job = (struct opener_job){ run, discard, LANE + (uint32_t)probe->target.pid };
	probe->task = task;
	return opener_call(opener, &probe->job);
}
