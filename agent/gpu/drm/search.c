#include "agent/gpu/drm/search.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "base/clock.h"

#define FIRST_CREDIT (500 * MILLISECOND) // For the first sweep, so that it takes one step.
#define SAVING (20 * SECOND) // Credit is saved up over this long at most.
#define NEW_FOR (2 * MINUTE)
#define MAX_NEWCOMERS 4096 // Any more are left to the sweep.
#define SWEEP_GAP (5 * SECOND) // From the end of one to the start of the next.

// Takes the CPU time since *mark from the credit, and tells whether any is left.
static bool pay(int64_t *credit, int64_t *mark)
{
	int64_t now = clock_read(CLOCK_THREAD_CPUTIME_ID);
	*credit -= now - *mark;
	*mark = now;
	return *credit > 0;
}

static uint32_t read_last_pid(void)
{
	char text[128] = "";
	SCOPED(fd_release) int fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
	const char *last =
		fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ' ') : NULL;
	return last ? strtoul(last, NULL, 10) : 0;
}

// /proc would also answer for a thread.
static bool is_process(uint32_t pid)
{
	SCOPED(fd_release) int fd = (int)syscall(SYS_pidfd_open, pid, 0);
	return fd >= 0;
}

// Pids are given out in order, so counting through them is far cheaper than listing /proc.
static void add_newcomers(struct drm_search *search, int64_t now)
{
	uint32_t last = read_last_pid();
	uint32_t count =
		MIN(last < search->last_pid ? last : last - search->last_pid, MAX_NEWCOMERS);
	while (search->last_step && count--)
		vec_push(&search->newcomers, (struct drm_newcomer){ last - count, now, now });
	search->last_pid = last;
	if (search->newcomers.count > MAX_NEWCOMERS)
		vec_remove(&search->newcomers, 0, search->newcomers.count - MAX_NEWCOMERS);
}

// A program opens its GPU some time after it starts, so each is looked at whenever its age has
// grown by a quarter. The oldest go first: they are the fewest, and the likeliest to matter.
static void look_at_newcomers(struct drm_search *search, int64_t now, int64_t *mark)
{
	size_t kept = 0;
	vec_each(process, &search->newcomers) {
		if (now - process->born > NEW_FOR)
			continue;
		if (now >= process->due && search->new_credit > 0) {
			if (!is_process(process->pid))
				continue;
			search->look(search->data, process->pid);
			process->due = now + (now - process->born) / 4;
			pay(&search->new_credit, mark);
		}
		search->newcomers.items[kept++] = *process;
	}
	search->newcomers.count = kept;
	pay(&search->new_credit, mark);
}

static void sweep(struct drm_search *search, int64_t now, int64_t *mark)
{
	if (!search->sweep && now >= search->next_sweep)
		search->sweep = opendir("/proc");
	while (search->sweep && pay(&search->sweep_credit, mark)) {
		const struct dirent *entry = readdir(search->sweep);
		uint32_t pid = entry ? strtoul(entry->d_name, NULL, 10) : 0;
		if (pid)
			search->look(search->data, pid);
		if (!entry) {
			closedir(search->sweep);
			search->sweep = NULL;
			search->next_sweep = now + SWEEP_GAP;
		}
	}
}

void drm_search_step(struct drm_search *search, int64_t now)
{
	int64_t mark = clock_read(CLOCK_THREAD_CPUTIME_ID);
	bool first = !search->last_step;
	int64_t earned = (now - search->last_step) / search->share;
	// A long interval earns more than is otherwise saved up.
	int64_t most = MAX(SAVING / search->share, MIN(earned, FIRST_CREDIT));
	search->new_credit =
		first ? SAVING / search->share : MIN(search->new_credit + earned, most);
	search->sweep_credit = first ? FIRST_CREDIT : MIN(search->sweep_credit + earned, most);

	add_newcomers(search, now);
	look_at_newcomers(search, now, &mark);
	sweep(search, now, &mark);
	search->last_step = now;
}

void drm_search_deinit(struct drm_search *search)
{
	if (search->sweep)
		closedir(search->sweep);
	vec_free(&search->newcomers);
}
