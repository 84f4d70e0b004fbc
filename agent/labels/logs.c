#include "agent/labels/logs.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define TIME_GRAIN (2 * SECOND) // Within it, a second change may leave a folder's time as it was.

static char *take_last_part(char *path)
{
	char *slash = strrchr(path, '/');
	if (!slash)
		return NULL;
	*slash = 0;
	return slash + 1;
}

// The names come from the target, since the link's own is cut at 255 bytes.
void logs_enter(char *link, char *target, struct catalog *catalog)
{
	const char *container = take_last_part(target) ? take_last_part(target) : NULL;
	char *uid = container ? take_last_part(target) : NULL;
	if (!uid)
		return;
	const char *space = strsep(&uid, "_"), *pod = strsep(&uid, "_");
	if (!pod || !uid || !*uid || !*space || !*pod || !*container ||
	    !text_ends_with(link, ".log"))
		return;
	link[strlen(link) - strlen(".log")] = 0;
	SCOPED(mem_release) char *start = mem_printf("%s_%s_%s-", pod, space, container);
	struct report report = {
		uid,
		.values.of = { [LABEL_NAMESPACE] = space, [LABEL_POD] = pod, [LABEL_POD_UID] = uid }
	};
	if (text_starts_with(link, start))
		vec_push(&report.containers,
			 (struct container_report){ container, .id = link + strlen(start) });
	catalog_put(catalog, SOURCE_LOGS, &report);
	vec_free(&report.containers);
}

void logs_refresh(struct logs *logs, struct catalog *catalog)
{
	struct stat status;
	int64_t changed = stat(logs->path, &status) == 0 ? clock_from_timespec(status.st_ctim) : 0;
	if (changed == logs->changed)
		return;
	logs->changed = llabs(clock_wall() - changed) > TIME_GRAIN ? changed : -1;
	SCOPED(listing_release) DIR *listing = listing_open(AT_FDCWD, logs->path);
	catalog_begin_list(catalog, SOURCE_LOGS);
	struct dirent *entry;
	for (size_t i = 0; listing && i < LOGS_MAX_LINKS && (entry = readdir(listing)); i++) {
		char link[NAME_MAX + 1], target[PATH_MAX];
		ssize_t size =
			readlinkat(dirfd(listing), entry->d_name, target, sizeof(target) - 1);
		if (size <= 0)
			continue;
		target[size] = 0;
		text_copy(link, sizeof(link), entry->d_name);
		logs_enter(link, target, catalog);
	}
	catalog_end_list(catalog, SOURCE_LOGS);
}
