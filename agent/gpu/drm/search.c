#include "agent/gpu/drm/search.h"

#include <dirent.h>

#include "base/clock.h"

#define SHARE 1000 // Listing, new processes and the sweep may each take 1/SHARE of a core.
#define FIRST_CREDIT (500 * MILLISECOND) // For the first sweep, so that it takes one step.
#define MOST_CREDIT (50 * MILLISECOND)
#define NEW_FOR (2 * MINUTE)
#define SWEEP_GAP (5 * SECOND) // The least from the end of one to the start of the next.
#define MAX_PROCESSES (1 << 20)

static int64_t cpu_time(void)
{
	return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static int compare_pids(const void *a, const void *b)
{
	return COMPARE(((const struct drm_candidate *)a)->pid,
		       ((const struct drm_candidate *)b)->pid);
}

// `born` is given to those that were not there before. /proc lists pids in order.
static void list_processes(struct drm_search *search, int64_t born)
{
	DIR *folder = opendir("/proc");
	if (!folder)
		return;
	__typeof__(search->processes) old = search->processes, found = { 0 };
	vec_reserve(&found, old.count);
	for (struct dirent *entry; found.count < MAX_PROCESSES && (entry = readdir(folder));) {
		struct drm_candidate process = { strtoul(entry->d_name, NULL, 10), born, born };
		if (!process.pid)
			continue;
		const struct drm_candidate *known =
			old.count ? bsearch(&process, old.items, old.count, sizeof(process),
					    compare_pids)
				  : NULL;
		vec_push(&found, known ? *known : process);
	}
	closedir(folder);
	vec_free(&old);
	search->processes = found;
}

static void look_at_cost(int64_t *credit, void (*look)(void *, uint32_t), void *data, uint32_t pid)
{
	int64_t start = cpu_time();
	look(data, pid);
	*credit -= cpu_time() - start;
}

// A program opens its GPU some time after it starts, so each is looked at whenever its age has
// grown by a quarter. The highest pids go first, being the newest until pids wrap around.
static void look_at_new(struct drm_search *search, int64_t now, void (*look)(void *, uint32_t),
			void *data)
{
	for (size_t i = search->processes.count; i-- > 0 && search->new_credit > 0;) {
		struct drm_candidate *process = &search->processes.items[i];
		if (!process->born || now < process->due)
			continue;
		int64_t age = now - process->born;
		if (age > NEW_FOR) {
			process->born = process->due = 0;
			continue;
		}
		process->due = now + age / 4;
		look_at_cost(&search->new_credit, look, data, process->pid);
	}
}

static void sweep(struct drm_search *search, int64_t now, void (*look)(void *, uint32_t),
		  void *data)
{
	vec_each(process, &search->processes) {
		if (process->pid < search->sweep_cursor)
			continue;
		search->sweep_cursor = process->pid;
		if (search->sweep_credit <= 0)
			return;
		look_at_cost(&search->sweep_credit, look, data, process->pid);
	}
	search->sweep_cursor = 0;
	search->next_sweep = now + SWEEP_GAP;
}

void drm_search_step(struct drm_search *search, int64_t now, void (*look)(void *data, uint32_t pid),
		     void *data)
{
	bool first = !search->last_step;
	int64_t earned = (now - search->last_step) / SHARE;
	// A long interval earns more than is otherwise saved up.
	int64_t most = MAX(MOST_CREDIT, MIN(earned, FIRST_CREDIT));
	search->new_credit = first ? MOST_CREDIT : MIN(search->new_credit + earned, most);
	search->sweep_credit = first ? FIRST_CREDIT : MIN(search->sweep_credit + earned, most);
	search->last_step = now;

	if (now >= search->next_listing) {
		int64_t start = cpu_time();
		list_processes(search, first ? 0 : now);
		// The first is slow, as the kernel makes an entry for each process.
		search->next_listing = first ? 0 : now + (cpu_time() - start) * SHARE;
	}
	look_at_new(search, now, look, data);
	if (now >= search->next_sweep)
		sweep(search, now, look, data);
}

void drm_search_deinit(struct drm_search *search)
{
	vec_free(&search->processes);
}
