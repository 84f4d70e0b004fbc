#include "agent/record/perf.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/record/preload.h"
#include "agent/record/scratch.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/vec.h"
#include "host/capabilities.h"
#include "host/perf_events.h"
#include "perfdata/layout.h"

// Descriptors in perf.
enum { FD_CONTROL = 3, FD_ANSWERS, FD_PRELOAD, FD_FOLDER, FD_COUNT };

struct perf {
	struct loop *loop;
	void (*changed)(void *context);
	void *context;
	pid_t pid;
	int control; // Closing it makes perf fail, so it stays open until the end.
	struct loop_watch answers, output;
	bool ready, ended, rings_refused, has_more_events;
	int status;
	int64_t cpu; // Once it has ended.
	char line[256]; // Of output, so far.
	size_t line_length;
	char complaint[300];
};

// NULL-terminated, and owned.
typedef VEC(char *) word_list;

static void words_release(word_list *words)
{
	vec_each(word, words)
		free(*word);
	vec_free(words);
}

// It takes Linux 5.7 and CONFIG_CGROUP_PERF. Without them, perf would refuse to start.
static bool samples_can_carry_cgroups(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_DUMMY,
					.sample_type = PERF_SAMPLE_CGROUP,
					.disabled = 1,
					.exclude_kernel = 1,
					.cgroup = 1 };
	SCOPED(fd_release)
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	return fd >= 0;
}

static void build_command(const struct perf_spec *spec, word_list *argv)
{
	static const char *const fixed[] = {
		"record",
		"--all-cpus",
		"--event=cpu-clock:I", // Not while idle.
		"--clockid=mono",
		"--switch-output=signal",
		"--synth=no", // The agent reads /proc once, where perf would for every file.
		"--no-buildid", // Collecting build ids makes perf grow without end.
		"--no-buildid-cache",
		"--no-buildid-mmap", // Ids would replace the device and inode of each file.
		"--no-bpf-event", // KSYMBOL records, which name BPF programs, still come.
	};
	vec_push(argv, mem_string(spec->path));
	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		vec_push(argv, mem_string(fixed[i]));
	for (size_t i = 0; spec->events && i < spec->events->flags.count; i++)
		vec_push(argv, mem_string(spec->events->flags.items[i]));
	if (samples_can_carry_cgroups())
		vec_push(argv, mem_string("--all-cgroups"));
	vec_push(argv, mem_string("--output=" SCRATCH_LIVE_NAME));
	vec_push(argv, mem_printf("--control=fd:%d,%d", FD_CONTROL, FD_ANSWERS));
	vec_push(argv, mem_printf("--count=%lld", (long long)spec->period));
	vec_push(argv, mem_printf("--mmap-pages=%lld",
				  (long long)MAX(spec->ring_bytes / sysconf(_SC_PAGESIZE), 1)));
	if (spec->stack_bytes) {
		vec_push(argv, mem_printf("--call-graph=dwarf,%lld", (long long)spec->stack_bytes));
		// That turned on data addresses, and a record for every mapping of data.
		vec_push(argv, mem_string("--no-data"));
	} else {
		vec_push(argv, mem_string("--call-graph=fp"));
	}
	vec_push(argv, NULL);
}

// Nobody's perfconfig, locale or secrets reach perf.
static void build_environment(bool preload, word_list *envp)
{
	static const char *const passed[] = { "PATH", "LD_LIBRARY_PATH" };
	static const char *const fixed[] = { "TZ=UTC", "LC_ALL=C", "PERF_CONFIG=/dev/null" };
	for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
		if (getenv(passed[i]))
			vec_push(envp, mem_printf("%s=%s", passed[i], getenv(passed[i])));
	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		vec_push(envp, mem_string(fixed[i]));
	if (preload)
		vec_push(envp, mem_printf("LD_PRELOAD=/proc/self/fd/%d", FD_PRELOAD));
	vec_push(envp, NULL);
}

static int prepare_child(void *context)
{
	const struct perf_spec *spec = context;
	signal(SIGUSR2, SIG_IGN); // It would be fatal until perf has set its handler.
	signal(SIGXFSZ, SIG_IGN); // So that the write fails, and perf says why.
	umask(077);
	capabilities_pass_on(CAPABILITY(PERFMON) | CAPABILITY(SYS_ADMIN) | CAPABILITY(IPC_LOCK));
	struct rlimit size;
	if (getrlimit(RLIMIT_FSIZE, &size) < 0)
		return errno;
	size.rlim_cur = MIN(size.rlim_cur, (rlim_t)spec->file_limit);
	if (setrlimit(RLIMIT_FSIZE, &size) < 0 || fchdir(FD_FOLDER) < 0)
		return errno;
	close(FD_FOLDER);
	return 0;
}

static bool is_routine(const char *line)
{
	// Progress, and warnings about kernel symbols, which perf is not asked to resolve.
	static const char *const parts[] = {
		"[ perf record:", "relocation",	   "Symbol resolution", "kallsyms",
		"kptr_restrict",  "kernel module", "vmlinux",
	};
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (strstr(line, parts[i]))
			return true;
	return !*line;
}

static void end_line(struct perf *perf)
{
	perf->line[perf->line_length] = 0;
	perf->line_length = 0;
	const char *line = text_trim(perf->line);
	if (text_starts_with(line, "[ perf record: Dump"))
		perf->complaint[0] = 0; // Whatever it said before, it works.
	if (is_routine(line))
		return;
	log_debug("perf: %s", line);
	perf->rings_refused |= strstr(line, "error mapping pages") != NULL;
	size_t used = strlen(perf->complaint);
	if (used && used + 1 < sizeof(perf->complaint))
		perf->complaint[used++] = ' ';
	text_copy(perf->complaint + used, sizeof(perf->complaint) - used, line);
}

static void close_pipe(struct perf *perf, struct loop_watch *watch)
{
	if (watch->fd >= 0)
		loop_unwatch(perf->loop, watch);
	fd_release(&watch->fd);
}

static size_t read_pipe(struct perf *perf, struct loop_watch *watch, char *out, size_t size)
{
	ssize_t got = watch->fd < 0 ? 0 : read(watch->fd, out, size);
	if (got == 0)
		close_pipe(perf, watch);
	return (size_t)MAX(got, 0);
}

static void read_output(struct perf *perf)
{
	char text[8192];
	size_t got = read_pipe(perf, &perf->output, text, sizeof(text));
	for (size_t i = 0; i < got; i++) {
		if (text[i] == '\n')
			end_line(perf);
		else if (perf->line_length + 1 < sizeof(perf->line))
			perf->line[perf->line_length++] = text[i];
	}
}

static void on_output(void *context, uint32_t events)
{
	(void)events;
	struct perf *perf = context;
	read_output(perf);
	perf->changed(perf->context);
}

static void on_answer(void *context, uint32_t events)
{
	(void)events;
	struct perf *perf = context;
	char text[256];
	if (read_pipe(perf, &perf->answers, text, sizeof(text)) && !perf->ready) {
		perf->ready = true;
		read_output(perf);
		perf->complaint[0] = 0;
	}
	perf->changed(perf->context);
}

// Our end does not block, and perf's does.
static bool open_pipe(int *ours, int *theirs, bool we_write, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "create a pipe: %m");
	*ours = ends[we_write];
	*theirs = ends[!we_write];
	fcntl(*ours, F_SETFL, O_NONBLOCK);
	return true;
}

static bool spawn(struct perf *perf, const struct perf_spec *spec, struct error *err)
{
	SCOPED(fd_release) int control = -1;
	SCOPED(fd_release) int answers = -1;
	SCOPED(fd_release) int output = -1;
	SCOPED(fd_release) int preload = preload_open();
	if (!open_pipe(&perf->control, &control, true, err) ||
	    !open_pipe(&perf->answers.fd, &answers, false, err) ||
	    !open_pipe(&perf->output.fd, &output, false, err) ||
	    !loop_watch(perf->loop, &perf->answers, EPOLLIN, err) ||
	    !loop_watch(perf->loop, &perf->output, EPOLLIN, err))
		return false;
	SCOPED(words_release) word_list argv = { 0 };
	SCOPED(words_release) word_list envp = { 0 };
	build_command(spec, &argv);
	build_environment(preload >= 0, &envp);
	perf_ping(perf);
	struct child_spec child = {
		.path = spec->path,
		.argv = (const char *const *)argv.items,
		.envp = (const char *const *)envp.items,
		.fds = { -1, output, output, control, answers, preload, spec->dir },
		.fd_count = FD_COUNT,
		.prepare = prepare_child,
		.context = (void *)spec,
	};
	perf->pid = child_start(&child, err);
	return perf->pid > 0;
}

struct perf *perf_start(const struct perf_spec *spec, struct loop *loop,
			void (*changed)(void *context), void *context, struct error *err)
{
	struct perf *perf = mem_zeroed(1, sizeof(*perf));
	*perf = (struct perf){ loop,
			       changed,
			       context,
			       .control = -1,
			       .has_more_events = spec->events && spec->events->flags.count,
			       .answers = { -1, on_answer, perf },
			       .output = { -1, on_output, perf } };
	if (spawn(perf, spec, err))
		return perf;
	perf_destroy(perf);
	return NULL;
}

void perf_destroy(struct perf *perf)
{
	if (!perf)
		return;
	if (perf->pid > 0 && !perf->ended) {
		kill(perf->pid, SIGKILL);
		child_wait(perf->pid, SECOND, &perf->status);
	}
	close_pipe(perf, &perf->answers);
	close_pipe(perf, &perf->output);
	fd_release(&perf->control);
	free(perf);
}

pid_t perf_pid(const struct perf *perf)
{
	return perf->ended ? 0 : perf->pid;
}

struct usage perf_usage(const struct perf *perf)
{
	return perf->ended ? (struct usage){ perf->cpu } : usage_of(perf->pid);
}

bool perf_is_ready(const struct perf *perf)
{
	return perf->ready;
}

bool perf_is_ending(const struct perf *perf)
{
	return perf->answers.fd < 0;
}

bool perf_has_ended(struct perf *perf, int *status)
{
	struct rusage used = { 0 };
	if (!perf->ended && wait4(perf->pid, &perf->status, WNOHANG, &used) != 0) {
		perf->cpu = usage_cpu_time(&used);
		perf->ended = true;
		read_output(perf);
		end_line(perf);
	}
	if (status)
		*status = perf->status;
	return perf->ended;
}

const char *perf_complaint(const struct perf *perf)
{
	return perf->complaint;
}

bool perf_was_refused_rings(const struct perf *perf)
{
	return perf->rings_refused;
}

void perf_signal(struct perf *perf, int signal)
{
	if (!perf->ended)
		kill(perf->pid, signal);
}

void perf_ping(struct perf *perf)
{
	// A full or broken pipe means that perf is stuck or dead, which its deadline will show.
	file_write_fd(perf->control, "ping\n", 5, &(struct error){ 0 });
}

struct rates {
	struct perf_header header;
	int64_t period, frequency;
};

// With the clock alone, no header is needed: dummy events never count, so they ignore a period.
static int set_rate(void *context, int fd)
{
	struct rates *rates = context;
	uint64_t id = 0;
	ioctl(fd, PERF_EVENT_IOC_ID, &id);
	uint64_t position = map_get(&rates->header.event_by_id, id);
	const struct perf_event *event =
		position > 1 ? &rates->header.events.items[position - 1] : NULL;
	if (event && !event->by_frequency)
		return 0;
	return ioctl(fd, PERF_EVENT_IOC_PERIOD, event ? &rates->frequency : &rates->period) < 0
		       ? errno
		       : 0;
}

bool perf_set_rates(struct perf *perf, const struct buf *file_header, int64_t period,
		    int64_t frequency, struct error *err)
{
	struct rates rates = { .period = period, .frequency = frequency };
	bool ok = (!perf->has_more_events ||
		   perf_layout_read(file_header->data, file_header->size, &rates.header,
				    &(struct perf_layout){ 0 }, err)) &&
		  perf_events_each(perf->pid, "change the period of perf's events", set_rate,
				   &rates, err);
	perf_header_deinit(&rates.header);
	return ok;
}
