#include "tools/cli/record/sampler.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define PATIENCE MINUTE // For perf to start, and to end.
#define LARGEST_RING (8 * MIB) // On each CPU: half a second of samples with stacks.
#define ALL_RINGS (256 * MIB)
#define USUAL_RING (512 * KIB) // What any user may lock on each CPU.
#define SMALLEST_RING (128 * KIB)

enum { FD_CONTROL = 3, FD_ANSWERS, FD_COUNT };

void sampler_deinit(struct sampler *sampler)
{
	if (sampler->pid > 0 && kill(sampler->pid, SIGKILL) == 0)
		child_wait(sampler->pid, SECOND, &sampler->status);
	fd_release(&sampler->stream);
	fd_release(&sampler->control);
	fd_release(&sampler->answers);
	fd_release(&sampler->messages);
	sampler->pid = 0;
}

static int prepare_child(__attribute__((unused)) void *context)
{
	// It needs a descriptor for each thread on each CPU.
	static const int resources[] = { RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_FSIZE };
	for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
		struct rlimit limit;
		if (getrlimit(resources[i], &limit) == 0)
			setrlimit(resources[i], &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	}
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	return 0;
}

bool sampler_may_see_kernel(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_DUMMY,
					.disabled = 1 };
	SCOPED(fd_release)
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	return fd >= 0;
}

static bool spawn(struct sampler *sampler, const struct sampler_spec *spec, size_t ring,
		  struct error *err)
{
	int control[2] = { -1, -1 }, answers[2] = { -1, -1 };
	bool piped = pipe2(control, O_CLOEXEC) == 0 && pipe2(answers, O_CLOEXEC) == 0;
	SCOPED(fd_release) int their_control = control[0];
	SCOPED(fd_release) int their_answers = answers[1];
	*sampler = (struct sampler){ .stream = memfd_create("perfsnap-recording", MFD_CLOEXEC),
				     .control = control[1],
				     .answers = answers[0],
				     .messages = memfd_create("perfsnap-messages", MFD_CLOEXEC),
				     .ring = ring };
	if (!piped || sampler->stream < 0 || sampler->messages < 0)
		return error_set(err, errno, "open files for perf: %m");
	fcntl(sampler->control, F_SETFL, O_NONBLOCK);
	sampler_flush(sampler); // Its answer says that it is sampling.

	SCOPED(mem_release) char *count = mem_printf("--count=%" PRId64, spec->period);
	SCOPED(mem_release) char *pages = mem_printf("--mmap-pages=%zuK", ring / KIB);
	SCOPED(mem_release)
	char *copy = mem_printf("--call-graph=dwarf,%" PRId64, spec->stack_bytes);
	// perf's own fallback still asks for the kernel's part of each stack, which newer kernels
	// refuse.
	bool kernel = sampler_may_see_kernel();
	const char *const fixed[] = {
		spec->perf,
		"record",
		kernel ? "--event=cpu-clock" : "--event=cpu-clock:u",
		"--clockid=mono",
		"--output=-",
		"--control=fd:3,4",
		"--no-buildid",
		"--no-buildid-cache",
		"--no-buildid-mmap",
		"--no-bpf-event",
		"--pid",
		spec->pids,
		count,
		pages,
		spec->stack_bytes ? copy : "--call-graph=fp",
		"--no-data",
	};
	const char *argv[ARRAY_SIZE(fixed) + EVENTS_MAX + 2] = { 0 },
							  **next = argv + ARRAY_SIZE(fixed);
	memcpy(argv, fixed, sizeof(fixed));
	vec_each(flag, &spec->events->flags)
		*next++ = *flag;
	*next = kernel ? NULL : "--user-callchains";
	// Nobody's perfconfig, locale or secrets reach perf.
	const char *path = getenv("PATH"), *libraries = getenv("LD_LIBRARY_PATH");
	SCOPED(mem_release) char *with_path = mem_printf("PATH=%s", path ? path : "/usr/bin:/bin");
	SCOPED(mem_release)
	char *with_libraries = libraries ? mem_printf("LD_LIBRARY_PATH=%s", libraries) : NULL;
	const char *const envp[] = { "LC_ALL=C", "PERF_CONFIG=/dev/null", with_path, with_libraries,
				     NULL };
	struct child_spec child = {
		spec->perf,
		argv,
		envp,
		{ -1, sampler->stream, sampler->messages, their_control, their_answers },
		FD_COUNT,
		.prepare = prepare_child,
	};
	pid_t pid = child_start(&child, err);
	sampler->pid = MAX(pid, 0);
	return sampler->pid;
}

static bool complain(const struct sampler *sampler, struct error *err)
{
	char text[4 * KIB] = { 0 };
	if (pread(sampler->messages, text, sizeof(text) - 1, 0) < 0)
		return error_set(err, errno, "read perf's messages: %m");
	if (strstr(text, "error mapping pages"))
		return error_set(err, ENOMEM,
				 "perf may not lock the memory for its rings; raise `ulimit -l`");
	if (strstr(text, "perf_event_paranoid setting is"))
		return error_set(err, EACCES,
				 "user %u may not use perf here. Use sudo, or set "
				 "kernel.perf_event_paranoid to 2 or less; in a container, add "
				 "CAP_PERFMON",
				 geteuid());
	const char *cause = strstr(text, "Error:");
	return error_set(err, ECHILD, "perf %s%s%s", child_describe(sampler->status).text,
			 *text ? ": " : "", text_trim(cause ? text + (cause - text) + 6 : text));
}

// 1 for an answer, 0 for perf's end, and -1 for neither.
static int listen_to(struct sampler *sampler, int64_t timeout)
{
	struct pollfd answers = { sampler->answers, POLLIN };
	char text[256];
	if (poll(&answers, 1, (int)((timeout + MILLISECOND - 1) / MILLISECOND)) <= 0)
		return -1;
	if (read(sampler->answers, text, sizeof(text)) != 0)
		return 1;
	if (child_wait(sampler->pid, timeout, &sampler->status))
		sampler->pid = 0;
	return sampler->pid ? -1 : 0;
}

static bool await_start(struct sampler *sampler, struct error *err)
{
	for (int64_t deadline = clock_monotonic() + PATIENCE; clock_monotonic() < deadline;) {
		int heard = listen_to(sampler, SECOND);
		if (heard >= 0)
			return heard || complain(sampler, err);
	}
	return error_set(err, ETIMEDOUT, "perf did not begin to record");
}

static size_t first_ring(void)
{
	size_t cpus = (size_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), room = ALL_RINGS;
	struct rlimit limit;
	if (geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
		room = MIN(room, limit.rlim_max);
	size_t ring = LARGEST_RING;
	while (ring > USUAL_RING && ring * cpus > room)
		ring /= 2;
	return ring;
}

bool sampler_init(struct sampler *sampler, const struct sampler_spec *spec, struct error *err)
{
	for (size_t ring = first_ring();; ring /= 2) {
		if (spawn(sampler, spec, ring, err) && await_start(sampler, err))
			return true;
		if (err->code != ENOMEM || ring <= SMALLEST_RING)
			return false;
		sampler_deinit(sampler);
	}
}

void sampler_flush(struct sampler *sampler)
{
	file_write_fd(sampler->control, "ping\n", 5, &(struct error){ 0 });
}

bool sampler_wait(struct sampler *sampler, int64_t timeout)
{
	if (sampler->pid)
		listen_to(sampler, timeout);
	else
		poll(NULL, 0, (int)(timeout / MILLISECOND));
	return !sampler->pid;
}

bool sampler_stop(struct sampler *sampler, struct error *err)
{
	// Not by a signal: perf would miss one that came just before its poll().
	file_write_fd(sampler->control, "stop\n", 5, &(struct error){ 0 });
	for (int64_t deadline = clock_monotonic() + PATIENCE; sampler->pid;) {
		if (clock_monotonic() > deadline)
			return error_set(err, ETIMEDOUT, "perf did not end");
		listen_to(sampler, SECOND);
	}
	return sampler->status == 0 || complain(sampler, err);
}
