#include "process/cgroups.h"

#include <fts.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"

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

static char *find_mount(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	if (!mounts)
		return NULL;
	char *found = NULL, text[4096];
	struct mntent entry;
	while (getmntent_r(mounts, &entry, text, sizeof(text))) {
		bool version_1 =
			strcmp(entry.mnt_type, "cgroup") == 0 && hasmntopt(&entry, "perf_event");
		if (version_1 || (!found && strcmp(entry.mnt_type, "cgroup2") == 0)) {
			free(found);
			found = mem_string(entry.mnt_dir);
		}
		if (version_1)
			break;
	}
	endmntent(mounts);
	return found;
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

void cgroups_walk(void (*visit)(void *context, uint64_t id, const char *path), void *context)
{
	SCOPED(mem_release) char *mount = find_mount();
	if (!mount || !is_top(mount))
		return;
	FTS *tree =
		fts_open((char *[]){ mount, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (!tree)
		return;
	const FTSENT *entry;
	for (size_t count = 0; count < CGROUPS_MAX / 2 && (entry = fts_read(tree));) {
		struct stat status;
		if (entry->fts_info != FTS_D || stat(entry->fts_path, &status) < 0)
			continue;
		const char *path = entry->fts_path + strlen(mount);
		visit(context, status.st_ino, *path ? path : "/");
		count++;
	}
	fts_close(tree);
}

// Lines read "0::/path" for the unified hierarchy, and "7:net_cls,perf_event:/path" for others.
char *cgroups_of_process(int32_t pid)
{
	char name[32];
	snprintf(name, sizeof(name), "/proc/%d/cgroup", pid);
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (!file_read(AT_FDCWD, name, MIB, &text, &(struct error){ 0 }))
		return NULL;
	const char *found = NULL;
	char *rest = buf_text(&text);
	for (char *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");
		if (line && (strstr(controllers, "perf_event") || (!found && !*controllers)))
			found = line;
	}
	return found ? mem_string(found) : NULL;
}
