#include "agent/pipeline/jobs.h"

#include <dirent.h>
#include <stdio.h>

#include "base/file.h"
#include "process/cgroups.h"
#include "profile/pod.h"

#define MAX_GENERATIONS 64

// A hash of its pod's UID; or 0.
static uint64_t pod_of(int32_t pid)
{
	SCOPED(mem_release) char *path = cgroups_of_process(pid);
	char uid[POD_UID_BYTES];
	return pod_uid_of(path, uid) ? hash_bytes(uid, strlen(uid)) | 1 : 0;
}

static int32_t parent_of(int32_t pid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	SCOPED(buf_deinit) struct buf stat = { 0 };
	file_read(AT_FDCWD, path, 4 * KIB, &stat, &(struct error){ 0 });
	const char *rest = strrchr(buf_text(&stat), ')'); // ") S 123"
	return rest && strlen(rest) > 4 ? (int32_t)strtol(rest + 4, NULL, 10) : 0;
}

// Init keeps descriptors for its services, a GPU's among them. Were it followed, all that it
// starts would be too.
static void add(struct map *members, int32_t pid, gpu_pid_list *out)
{
	if (pid <= 1 || out->count >= JOBS_MAX_PROCESSES || map_get(members, (uint64_t)pid))
		return;
	map_put(members, (uint64_t)pid, 1);
	vec_push(out, pid);
}

static bool has_member_above(const struct map *parents, const struct map *members, uint64_t pid)
{
	for (int i = 0; i < MAX_GENERATIONS && (pid = map_get(parents, pid)); i++)
		if (map_get(members, pid))
			return true;
	return false;
}

void jobs_list(const gpu_pid_list *holders, gpu_pid_list *out)
{
	SCOPED(map_deinit) struct map members = { 0 };
	SCOPED(map_deinit) struct map pods = { 0 };
	SCOPED(map_deinit) struct map parents = { 0 };
	out->count = 0;
	vec_each(pid, holders) {
		add(&members, *pid, out);
		uint64_t pod = pod_of(*pid);
		if (pod)
			map_put(&pods, pod, 1);
	}
	DIR *entries = opendir("/proc");
	if (!entries)
		return;
	for (const struct dirent *entry; (entry = readdir(entries));) {
		int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);
		int32_t parent = pid > 0 ? parent_of(pid) : 0;
		if (parent > 0)
			map_put(&parents, (uint64_t)pid, (uint64_t)parent);
		if (pid > 0 && pods.count && map_get(&pods, pod_of(pid)))
			add(&members, pid, out);
	}
	closedir(entries);
	map_each(slot, &parents)
		if (has_member_above(&parents, &members, slot->key))
			add(&members, (int32_t)slot->key, out);
}
