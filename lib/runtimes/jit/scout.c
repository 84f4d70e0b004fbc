#include "runtimes/jit/scout.h"

#include <dirent.h>
#include <stdio.h>

#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "process/scan.h"
#include "symbols/opener.h"

// A map may come after the room for code, so it is looked for again at times that double.
#define FIRST_WAIT (10 * MILLISECOND)
#define LAST_WAIT (5 * SECOND)
#define MAX_LEADS 4096
#define BETWEEN_RESCANS (10 * SECOND)
#define RESCAN_LANE (UINT64_MAX / 3)

// A process that is being looked at. Its further mappings are passed over meanwhile.
struct lead {
	int32_t pid;
	int64_t seen; // Unix nanoseconds.
	int64_t wait, due;
	bool marked; // It has mapped a jitdump.
};

struct scout {
	const struct scout_host *host;
	// Not the pins': one hung mount may be the /tmp of many containers, and so hold every
	// thread.
	struct opener *opener;
	struct holds *holds;
	struct map leads; // By pid.
	struct loop_timer timer, rescan_timer;
	int64_t due; // Of the timer, or 0.
	int64_t next_rescan;
};

struct search {
	struct opener_job job;
	struct holds *holds;
	int32_t pid;
	bool again;
	struct author_query query;
};

struct rescan {
	struct opener_job job;
	struct holds *holds;
	struct opener *opener;
	pid_t root;
};

static void run_search(struct opener_job *job)
{
	struct search *search = (struct search *)job;
	int64_t seen = search->query.seen;
	struct author author = search->again ? holds_lend(search->holds, search->pid, seen, seen)
					     : author_of(search->pid);
	if (author.files[JIT_MAP].fd < 0)
		author_search(&author, &search->query);
	holds_add(search->holds, &author);
}

static void discard_search(struct opener_job *job)
{
	struct search *search = (struct search *)job;
	holds_release(search->holds);
	free(search->query.marker.path);
	free(search);
}

// Takes the marker's path.
static void submit_search(struct opener *opener, struct holds *holds, const struct lead *lead,
			  struct author_marker marker)
{
	struct search *search = mem_zeroed(1, sizeof(*search));
	*search = (struct search){ { run_search, discard_search, author_lane(lead->pid) },
				   holds_share(holds),
				   lead->pid,
				   lead->wait > FIRST_WAIT,
				   { lead->seen, marker, .thorough = true, .same_host = true } };
	opener_submit(opener, &search->job);
}

static void schedule(struct scout *scout, int64_t due)
{
	if (scout->due && scout->due <= due)
		return;
	scout->due = due;
	loop_schedule(scout->host->loop, &scout->timer, due);
}

static void forget(struct scout *scout, int32_t pid)
{
	free(map_get_pointer(&scout->leads, (uint32_t)pid));
	map_remove(&scout->leads, (uint32_t)pid);
}

static void follow_leads(void *context)
{
	struct scout *scout = context;
	int64_t now = clock_monotonic(), next = INT64_MAX;
	VEC(int32_t) ended = { 0 };
	map_each(slot, &scout->leads) {
		struct lead *lead = (struct lead *)(uintptr_t)slot->value;
		if (lead->due <= now) {
			lead->wait *= 2;
			lead->due = now + lead->wait;
			if (lead->wait > LAST_WAIT || getpgid(lead->pid) < 0)
				vec_push(&ended, lead->pid);
			submit_search(scout->opener, scout->holds, lead,
				      (struct author_marker){ 0 });
		}
		next = MIN(next, lead->due);
	}
	vec_each(pid, &ended)
		forget(scout, *pid);
	vec_free(&ended);
	scout->due = 0;
	if (scout->leads.count)
		schedule(scout, next);
}

static bool is_room_for_code(const char *path)
{
	static const char *const prefixes[] = { "//anon", "/memfd:", "/dev/zero", "[anon",
						"/anon_hugepage" };
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (text_starts_with(path, prefixes[i]))
			return true;
	return !*path;
}

void jit_scout_mapped(void *state, const struct file_claim *claim, const struct witness *witness,
		      __attribute__((unused)) uint64_t offset)
{
	struct scout *scout = state;
	int32_t pid = witness->tid;
	if (strcmp(claim->path, "[vdso]") == 0) // It has become another program.
		forget(scout, pid);
	bool marks = author_pid_in_path(claim->path, JIT_DUMP);
	if (pid <= 0 || (!marks && !is_room_for_code(claim->path)))
		return;
	struct lead *lead = map_get_pointer(&scout->leads, (uint32_t)pid);
	if (lead ? !marks || lead->marked : scout->leads.count >= MAX_LEADS)
		return;
	lead = lead ? lead : mem_zeroed(1, sizeof(*lead));
	*lead = (struct lead){ pid, witness->time, FIRST_WAIT, clock_monotonic() + FIRST_WAIT,
			       marks };
	map_put_pointer(&scout->leads, (uint32_t)pid, lead);
	submit_search(scout->opener, scout->holds, lead,
		      (struct author_marker){ witness->start, witness->end, claim->inode,
					      marks ? mem_string(claim->path) : NULL });
	schedule(scout, lead->due);
}

static void rescan_process(struct rescan *rescan, int32_t pid, struct buf *text)
{
	char name[32];
	snprintf(name, sizeof(name), "/proc/%d/maps", pid);
	text->size = 0;
	if (!file_read(AT_FDCWD, name, SCAN_MAX_MAPS_BYTES, text, &(struct error){ 0 }))
		return;
	bool generates = false;
	struct author_marker marker = { 0 };
	char *rest = buf_text(text);
	for (char *line; (line = strsep(&rest, "\n"));) {
		const char *mode = strchr(line, ' ');
		struct mapping mapping;
		struct file_claim claim = { 0 };
		if (!mode || strnlen(mode, 4) < 4 || mode[3] != 'x' ||
		    !scan_parse_mapping(line, &mapping, &claim))
			continue;
		generates |= is_room_for_code(claim.path);
		if (!marker.path && author_pid_in_path(claim.path, JIT_DUMP))
			marker = (struct author_marker){ mapping.start, mapping.end, claim.inode,
							 mem_string(claim.path) };
	}
	if (generates || marker.path)
		submit_search(rescan->opener, rescan->holds, &(struct lead){ pid, clock_wall() },
			      marker);
}

static void run_rescan(struct opener_job *job)
{
	struct rescan *rescan = (struct rescan *)job;
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (rescan->root > 0) {
		rescan_process(rescan, rescan->root, &text);
		return;
	}
	DIR *listing = opendir("/proc");
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);
		if (pid > 0)
			rescan_process(rescan, pid, &text);
	}
	closedir(listing);
}

static void discard_rescan(struct opener_job *job)
{
	holds_release(((struct rescan *)job)->holds);
	free(job);
}

static void submit_rescan(void *context)
{
	struct scout *scout = context;
	scout->next_rescan = clock_monotonic() + BETWEEN_RESCANS;
	struct rescan *rescan = mem_zeroed(1, sizeof(*rescan));
	*rescan = (struct rescan){ { run_rescan, discard_rescan, RESCAN_LANE },
				   holds_share(scout->holds),
				   scout->opener,
				   scout->host->root };
	opener_submit(rescan->opener, &rescan->job);
}

void jit_scout_rescan(void *state)
{
	struct scout *scout = state;
	loop_schedule(scout->host->loop, &scout->rescan_timer,
		      MAX(scout->next_rescan, clock_monotonic()));
}

void *jit_scout_create(const struct scout_host *host)
{
	struct error err;
	struct opener *opener = opener_create(&err);
	if (!opener) {
		log_warning("short-lived processes may lose the names of generated code: %s",
			    err.text);
		return NULL;
	}
	struct scout *scout = mem_zeroed(1, sizeof(*scout));
	*scout = (struct scout){ host, opener, holds_create(), .timer = { follow_leads, scout },
				 .rescan_timer = { submit_rescan, scout } };
	return scout;
}

void jit_scout_destroy(void *state)
{
	struct scout *scout = state;
	loop_cancel(scout->host->loop, &scout->timer);
	loop_cancel(scout->host->loop, &scout->rescan_timer);
	map_each(slot, &scout->leads)
		free((void *)(uintptr_t)slot->value);
	map_deinit(&scout->leads);
	opener_destroy(scout->opener);
	holds_release(scout->holds);
	free(scout);
}

struct holds *jit_scout_holds(void *state)
{
	return ((struct scout *)state)->holds;
}

struct opener *jit_scout_opener(void *state)
{
	return ((struct scout *)state)->opener;
}
