#include "process/cgroups.h"

#include <fts.h>
#include <mntent.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define STAT_FIELDS_BEFORE_FLAGS 7 // From the name on.
#define TASK_EXITING 4

struct hierarchy {
	const char *controller;
	bool version_1;
	char *top; // Where all of it is mounted, or NULL.
	char *root; // The path of our cgroup namespace's root, if that is known and is not the top.
};

static struct hierarchy hierarchies[] = {
	[CGROUPS_PERF] = { "perf_event" }, [CGROUPS_CPU] = { "cpu" }
};
static bool any_version_1;

void cgroups_deinit(struct cgroups *cgroups)
{
	map_deinit(&cgroups->by_id);
	strtab_deinit(&cgroups->paths);
}

bool cgroups_add(struct cgroups *cgroups, uint64_t id, const char *path, size_t size)
{
	bool room = cgroups->by_id.count < CGROUPS_MAX &&
		    strtab_bytes(&cgroups->paths) < CGROUPS_MAX_BYTES;
	if (!room)
		cgroups_deinit(cgroups);
	if (size)
		map_put(&cgroups->by_id, id, strtab_add(&cgroups->paths, path, size) + 1);
	return room;
}

const char *cgroups_find(const struct cgroups *cgroups, uint64_t id)
{
	uint64_t position = map_get(&cgroups->by_id, id);
	return position ? strtab_text(&cgroups->paths, (uint32_t)position - 1) : NULL;
}

// Lines read "0::/path" for the unified hierarchy, and "7:net_cls,perf_event:/path" for others.
char *cgroups_line(const char *text, const char *controller)
{
	SCOPED(mem_release) char *copy = mem_string(text);
	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		char *names = strsep(&line, ":");
		for (const char *name; line && (name = strsep(&names, ","));)
			if (strcmp(name, controller) == 0)
				return mem_string(line);
	}
	return NULL;
}

char *cgroups_join(const char *root, const char *path)
{
	size_t kept = strlen(root);
	for (; text_starts_with(path, "/..") && (!path[3] || path[3] == '/'); path += 3)
		while (kept && root[--kept] != '/')
			continue;
	path += strcmp(path, "/") == 0;
	return kept || *path ? mem_printf("%.*s%s", (int)kept, root, path) : mem_string("/");
}

// Only the top of a hierarchy lacks the first file, or has the second. A container's mount may show
// a part of it, and paths from there would be wrong.
static bool is_top(const char *mount)
{
	SCOPED(fd_release) int dir = open(mount, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (faccessat(dir, "cgroup.controllers", F_OK, 0) == 0)
		return faccessat(dir, "cgroup.events", F_OK, 0) != 0;
	return faccessat(dir, "release_agent", F_OK, 0) == 0;
}

static char *find_top(const struct hierarchy *hierarchy)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	if (!mounts)
		return NULL;
	char *found = NULL, text[4096];
	struct mntent entry;
	while (!found && getmntent_r(mounts, &entry, text, sizeof(text)))
		if (strcmp(entry.mnt_type, hierarchy->version_1 ? "cgroup" : "cgroup2") == 0 &&
		    (!hierarchy->version_1 || hasmntopt(&entry, hierarchy->controller)) &&
		    is_top(entry.mnt_dir))
			found = mem_string(entry.mnt_dir);
	endmntent(mounts);
	return found;
}

static void walk(char *top, void (*visit)(void *context, uint64_t id, const char *path),
		 void *context)
{
	FTS *tree =
		fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (!tree)
		return;
	const FTSENT *entry;
	for (size_t count = 0; count < CGROUPS_MAX / 2 && (entry = fts_read(tree));) {
		struct stat status;
		if (entry->fts_info != FTS_D || stat(entry->fts_path, &status) < 0)
			continue;
		const char *path = entry->fts_path + strlen(top);
		visit(context, status.st_ino, *path ? path : "/");
		count++;
	}
	fts_close(tree);
}

struct search {
	struct hierarchy *hierarchy;
	const char *own; // As our namespace has it.
};

static bool is_our_root(const struct search *search, const char *path)
{
	SCOPED(mem_release)
	char *name = mem_printf("%s%s%s/cgroup.procs", search->hierarchy->top, path, search->own);
	SCOPED(mem_release) char *line = mem_printf("\n%d\n", getpid());
	SCOPED(buf_deinit) struct buf pids = { 0 };
	buf_puts(&pids, "\n");
	return file_read(AT_FDCWD, name, 8 * MIB, &pids, &(struct error){ 0 }) &&
	       strstr(buf_text(&pids), line);
}

static void try_root(void *context, __attribute__((unused)) uint64_t id, const char *path)
{
	const struct search *search = context;
	if (!search->hierarchy->root && is_our_root(search, path))
		search->hierarchy->root = mem_string(path);
}

// The kernel does not say where a namespace's root is, so we look for ourselves from the top.
static void survey(struct hierarchy *hierarchy, const char *text)
{
	SCOPED(mem_release) char *own = cgroups_line(text, hierarchy->controller);
	hierarchy->version_1 = own != NULL;
	own = own ? own : cgroups_line(text, "");
	hierarchy->top = find_top(hierarchy);
	struct search search = { hierarchy, own };
	if (own && hierarchy->top && !text_starts_with(own, "/..") && !is_our_root(&search, ""))
		walk(hierarchy->top, try_root, &search);
}

static void survey_all(void)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	file_read(AT_FDCWD, "/proc/self/cgroup", MIB, &text, &(struct error){ 0 });
	any_version_1 = text.size && !text_starts_with(buf_text(&text), "0::");
	for (size_t i = 0; i < ARRAY_SIZE(hierarchies); i++)
		survey(&hierarchies[i], buf_text(&text));
}

static void survey_once(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, survey_all);
}

bool cgroups_use_version_1(void)
{
	survey_once();
	return any_version_1;
}

const char *cgroups_top(enum cgroups_hierarchy which)
{
	survey_once();
	return hierarchies[which].top;
}

void cgroups_walk(void (*visit)(void *context, uint64_t id, const char *path), void *context)
{
	if (cgroups_top(CGROUPS_PERF))
		walk(hierarchies[CGROUPS_PERF].top, visit, context);
}

static bool is_exiting(int32_t pid)
{
	char name[32];
	snprintf(name, sizeof(name), "/proc/%d/stat", pid);
	SCOPED(buf_deinit) struct buf text = { 0 };
	file_read(AT_FDCWD, name, 4 * KIB, &text, &(struct error){ 0 });
	const char *at = strrchr(buf_text(&text), ')');
	for (unsigned i = 0; at && i < STAT_FIELDS_BEFORE_FLAGS; i++)
		at = strchr(at + 1, ' ');
	return !at || strtoul(at, NULL, 10) & TASK_EXITING;
}

// Version 1 shows a task that is exiting at the root of every hierarchy.
static bool may_be_exiting(const char *text)
{
	const char *line = text;
	for (const char *end; *line && *line != '0'; line = end + 1)
		if (!(end = strchr(line, '\n')) || end - line < 2 || memcmp(end - 2, ":/", 2) != 0)
			return false;
	return line != text;
}

char *cgroups_read(int32_t pid)
{
	char name[32];
	snprintf(name, sizeof(name), "/proc/%d/cgroup", pid);
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (!file_read(AT_FDCWD, name, MIB, &text, &(struct error){ 0 }) ||
	    (may_be_exiting(buf_text(&text)) && is_exiting(pid)))
		return NULL;
	return mem_string(buf_text(&text));
}

char *cgroups_path(const char *text, enum cgroups_hierarchy which)
{
	survey_once();
	const struct hierarchy *hierarchy = &hierarchies[which];
	SCOPED(mem_release)
	char *path = cgroups_line(text, hierarchy->version_1 ? hierarchy->controller : "");
	if (!path)
		return NULL;
	if (text_ends_with(path, " (deleted)"))
		*strrchr(path, ' ') = 0;
	return hierarchy->root ? cgroups_join(hierarchy->root, path) : mem_string(path);
}

char *cgroups_of_process(int32_t pid)
{
	SCOPED(mem_release) char *text = cgroups_read(pid);
	return text ? cgroups_path(text, CGROUPS_PERF) : NULL;
}
