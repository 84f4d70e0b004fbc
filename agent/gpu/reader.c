#include "agent/gpu/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "agent/gpu/blame.h"
#include "agent/gpu/gpu.h"
#include "base/child.h"
#include "base/text.h"
#include "base/units.h"

#define CHECK_PERIOD SECOND
#define EXIT_CHECK_PERIOD (5 * MILLISECOND)
#define EXIT_GRACE (250 * MILLISECOND)
#define MAX_UNREAPED 4 // Killed, but stuck in the driver. No more are started beyond these.

struct gpu_reader {
	struct gpu_reader_spec spec;
	struct loop_timer timer;
	struct gpu_blame blame;
	VEC(pid_t) unreaped;
	uint64_t restarts;
	bool introduced;
	_Atomic int64_t next_warning;

	// The running child, if pid is not 0.
	pid_t pid;
	int64_t started, checked;
	struct loop_watch output; // Its stdout and stderr.
	int64_t exit_expected_until; // A closing of the output may also be a library's doing.
	char last_words[256];
	uint32_t progress;
	int64_t stalled; // Counted in checks, so that a pause of the whole machine is no hang.

	// Changed under the lock.
	struct gpu_shared *shared;
	bool interrupted;
	int64_t outage_end;
};

void gpu_reader_collect(struct gpu_reader *reader)
{
	if (reader->shared)
		gpu_store_collect(reader->spec.store, reader->shared, reader->spec.account);
}

bool gpu_reader_take_outage(struct gpu_reader *reader, int64_t now)
{
	bool outage = reader->interrupted;
	reader->interrupted = now < reader->outage_end;
	return outage;
}

uint64_t gpu_reader_restarts(const struct gpu_reader *reader)
{
	return reader->restarts;
}

// Collects, and then lets go of the shared memory unless it is `next`.
static void collect_and_use(struct gpu_reader *reader, struct gpu_shared *next)
{
	pthread_mutex_lock(reader->spec.lock);
	gpu_reader_collect(reader);
	if (reader->shared && reader->shared != next) {
		munmap(reader->shared, sizeof(*reader->shared));
		reader->spec.account->devices.count = 0;
	}
	reader->shared = next;
	pthread_mutex_unlock(reader->spec.lock);
}

static void check_after(struct gpu_reader *reader, int64_t delay)
{
	loop_schedule(reader->spec.loop, &reader->timer, clock_monotonic() + delay);
}

// Of all that a library prints, only the last line is kept, to go with the news of its crash.
static void read_output(struct gpu_reader *reader)
{
	char text[4 * KIB];
	for (int i = 0; i < 16; i++) {
		ssize_t size = read(reader->output.fd, text, sizeof(text) - 1);
		if (size <= 0)
			return;
		text[size] = 0;
		char *trimmed = text_trim(text), *newline = strrchr(trimmed, '\n');
		const char *line = newline ? newline + 1 : trimmed;
		size_t length = strlen(line), kept = MIN(length, sizeof(reader->last_words) - 1);
		if (kept)
			text_copy(reader->last_words, kept + 1, line + length - kept);
	}
}

static void on_output_closed(void *context, uint32_t events)
{
	(void)events;
	struct gpu_reader *reader = context;
	loop_unwatch(reader->spec.loop, &reader->output);
	reader->exit_expected_until = clock_monotonic() + EXIT_GRACE;
	check_after(reader, EXIT_CHECK_PERIOD);
}

static void forget_child(struct gpu_reader *reader)
{
	if (reader->output.fd >= 0)
		loop_unwatch(reader->spec.loop, &reader->output);
	fd_release(&reader->output.fd);
	collect_and_use(reader, NULL);
	reader->pid = 0;
	reader->stalled = 0;
	reader->exit_expected_until = 0;
	reader->last_words[0] = 0;
}

static bool start_child(struct gpu_reader *reader, struct error *err)
{
	reader->started = reader->checked = clock_monotonic();
	if (reader->unreaped.count >= MAX_UNREAPED)
		return error_set(err, EBUSY, "%d earlier ones are stuck in the driver",
				 MAX_UNREAPED);
	SCOPED(fd_release) int memory = memfd_create("gpu", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct gpu_shared *shared = MAP_FAILED;
	if (memory >= 0 && ftruncate(memory, sizeof(*shared)) == 0 &&
	    fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
		shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	if (shared == MAP_FAILED)
		return error_set(err, errno, "share memory: %m");
	shared->settings = reader->spec.choice->settings;
	shared->cautions = reader->blame.cautions;
	collect_and_use(reader, shared);

	// Only the pipe's closing wakes the loop, and what does not fit in it is lost, so a chatty
	// library neither costs the agent anything nor blocks.
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_set(err, errno, "make a pipe: %m");
	SCOPED(fd_release) int output = ends[1];
	reader->output.fd = ends[0];
	if (!loop_watch(reader->spec.loop, &reader->output, EPOLLHUP, err))
		return false;
	const char *role = CHILD_ROLE_FLAG GPU_CHILD_ROLE;
	const char *argv[] = { program_invocation_name, role, reader->spec.choice->name, NULL };
	struct child_spec child = { .path = CHILD_SELF,
				    .argv = argv,
				    .fds = { -1, output, output, [GPU_SHARED_FD] = memory },
				    .fd_count = GPU_SHARED_FD + 1 };
	pid_t pid = child_start(&child, err);
	reader->pid = MAX(pid, 0);
	return pid > 0;
}

static void append_explanation(const struct gpu_shared *shared, struct buf *out)
{
	if (shared->explanation[0])
		buf_printf(out, ": %.*s", (int)sizeof(shared->explanation), shared->explanation);
}

// `how` continues "the reader ...".
static void restart(struct gpu_reader *reader, enum gpu_ending ending, const char *how)
{
	struct gpu_call call = reader->pid ? reader->shared->call : (struct gpu_call){ 0 };
	int64_t now = clock_monotonic();
	struct gpu_verdict verdict = gpu_blame(&reader->blame, ending, call, reader->started, now);

	SCOPED(buf_deinit) struct buf text = { 0 };
	buf_printf(&text, "%s %s", reader->spec.account->title, how);
	if (ending != GPU_ENDED_FROM_OUTSIDE && call.activity == GPU_READING) {
		buf_printf(&text, " while reading %.*s", (int)sizeof(call.name), call.name);
		if (call.device < GPU_ALL_DEVICES)
			buf_printf(&text, " of GPU %u", call.device);
	}
	if (ending != GPU_ENDED_FROM_OUTSIDE && call.activity == GPU_OPENING) {
		buf_puts(&text, " while starting");
		append_explanation(reader->shared, &text);
	}
	buf_printf(&text, "; %s", verdict.text);
	if (ending == GPU_CRASHED && reader->last_words[0])
		buf_printf(&text, "; it last printed: %s", reader->last_words);
	log_write(log_is_due(&reader->next_warning, MINUTE) ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG,
		  "%s", buf_text(&text));

	forget_child(reader);
	reader->restarts++;
	pthread_mutex_lock(reader->spec.lock);
	reader->interrupted = true;
	reader->outage_end = now + verdict.delay;
	for (size_t i = 0; i <= GPU_ALL_DEVICES; i++)
		reader->outage_end =
			MAX(reader->outage_end, reader->blame.cautions.devices[i].rest_end);
	pthread_mutex_unlock(reader->spec.lock);
	check_after(reader, verdict.delay);
}

static enum gpu_ending ending_of(int status)
{
	if (WIFEXITED(status))
		return WEXITSTATUS(status) ? GPU_CRASHED : GPU_ENDED_FROM_OUTSIDE;
	static const int faults[] = { SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		if (WTERMSIG(status) == faults[i])
			return GPU_CRASHED;
	return GPU_ENDED_FROM_OUTSIDE;
}

static void on_ended(struct gpu_reader *reader, int status)
{
	kill(-reader->pid, SIGKILL); // Or each restart would leave the programs that it started.
	read_output(reader);
	// A library may call exit() with any status, but ours come only from opening.
	int code = WIFEXITED(status) && !reader->shared->opened ? WEXITSTATUS(status) : 0;
	if (code != GPU_EXIT_ABSENT) {
		restart(reader, ending_of(status),
			code == GPU_EXIT_FAILED ? "failed" : child_describe(status).text);
		return;
	}
	SCOPED(buf_deinit) struct buf why = { 0 };
	append_explanation(reader->shared, &why);
	const struct gpu_choice *choice = reader->spec.choice;
	if (choice->builtin)
		log_write(choice->asked_for ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
			  "not reading %s GPUs%s", choice->name, buf_text(&why));
	else
		log_warning("not using the plug-in %s%s", choice->name, buf_text(&why));
	forget_child(reader);
}

static void kill_child(struct gpu_reader *reader)
{
	kill(-reader->pid, SIGKILL); // It may be waiting for a program that it started.
	kill(reader->pid, SIGKILL);
	vec_push(&reader->unreaped, reader->pid);
}

static void kill_stalled(struct gpu_reader *reader)
{
	siginfo_t stop = { 0 };
	waitid(P_PID, reader->pid, &stop, WSTOPPED | WNOHANG | WNOWAIT);
	kill_child(reader);
	SCOPED(mem_release)
	char *how = mem_printf("%s for %s", stop.si_pid ? "was stopped" : "hung",
			       units_duration(reader->spec.timeout).text);
	restart(reader, stop.si_pid ? GPU_ENDED_FROM_OUTSIDE : GPU_HUNG, how);
}

static void introduce(const struct gpu_reader *reader)
{
	SCOPED(buf_deinit) struct buf how = { 0 };
	append_explanation(reader->shared, &how);
	const struct gpu_choice *choice = reader->spec.choice;
	uint32_t devices = reader->shared->device_count;
	if (choice->builtin)
		log_info("reading %u %s GPU%s%s", devices, choice->name, devices == 1 ? "" : "s",
			 buf_text(&how));
	else
		log_info("using the plug-in %s%s", choice->name, buf_text(&how));
}

static void check_running(struct gpu_reader *reader)
{
	struct gpu_shared *shared = reader->shared;
	read_output(reader);
	if (shared->opened && !reader->introduced) {
		introduce(reader);
		reader->introduced = true;
	}

	uint32_t progress = shared->progress;
	int64_t now = clock_monotonic();
	int64_t step = now < reader->exit_expected_until ? EXIT_CHECK_PERIOD : CHECK_PERIOD;
	int64_t passed = MIN(now - reader->checked, step);
	reader->stalled = progress == reader->progress ? reader->stalled + passed : 0;
	reader->progress = progress;
	reader->checked = now;
	const struct gpu_settings *settings = &reader->spec.choice->settings;
	int64_t nap = MIN(settings->frequent_period, settings->period);
	if (reader->stalled >= reader->spec.timeout + (shared->call.activity == GPU_IDLE ? nap : 0))
		kill_stalled(reader);
	else
		loop_schedule(reader->spec.loop, &reader->timer, clock_next_beat(step));
}

static void reap_killed(struct gpu_reader *reader, int64_t timeout)
{
	for (size_t i = reader->unreaped.count; i-- > 0;)
		if (child_wait(reader->unreaped.items[i], timeout, &(int){ 0 }))
			vec_remove(&reader->unreaped, i, 1);
}

static void check(void *context)
{
	struct gpu_reader *reader = context;
	reap_killed(reader, 0);
	int status;
	struct error err;
	if (reader->pid && child_wait(reader->pid, 0, &status)) {
		on_ended(reader, status);
	} else if (reader->pid) {
		check_running(reader);
	} else if (start_child(reader, &err)) {
		loop_schedule(reader->spec.loop, &reader->timer, clock_next_beat(CHECK_PERIOD));
	} else {
		error_prefix(&err, "did not start");
		restart(reader, GPU_ENDED_FROM_OUTSIDE, err.text);
	}
}

struct gpu_reader *gpu_reader_create(const struct gpu_reader_spec *spec)
{
	struct gpu_reader *reader = mem_zeroed(1, sizeof(*reader));
	reader->spec = *spec;
	reader->timer = (struct loop_timer){ .fire = check, .context = reader };
	reader->output = (struct loop_watch){ -1, on_output_closed, reader };
	check(reader);
	return reader;
}

void gpu_reader_destroy(struct gpu_reader *reader)
{
	if (!reader)
		return;
	loop_cancel(reader->spec.loop, &reader->timer);
	if (reader->pid) {
		kill(reader->pid, SIGTERM);
		if (!child_wait(reader->pid, EXIT_GRACE, &(int){ 0 }))
			kill_child(reader);
	}
	forget_child(reader);
	reap_killed(reader, EXIT_GRACE);
	vec_free(&reader->unreaped);
	free(reader);
}
