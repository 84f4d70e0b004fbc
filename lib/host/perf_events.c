#include "host/perf_events.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/mem.h"

static bool is_event(DIR *fds, const char *name)
{
	char target[32] = { 0 };
	return readlinkat(dirfd(fds), name, target, sizeof(target) - 1) > 0 &&
	       strcmp(target, "anon_inode:[perf_event]") == 0;
}

bool perf_events_each(pid_t perf, const char *task, int (*visit)(void *context, int event),
		      void *context, struct error *err)
{
	SCOPED(fd_release) int pidfd = (int)syscall(SYS_pidfd_open, perf, 0);
	SCOPED(mem_release) char *path = mem_printf("/proc/%d/fd", perf);
	DIR *fds = pidfd < 0 ? NULL : opendir(path);
	if (!fds)
		return error_set(err, errno, "reach perf's events: %m");
	size_t count = 0;
	int code = 0;
	for (const struct dirent *entry; !code && (entry = readdir(fds));) {
		if (!is_event(fds, entry->d_name))
			continue;
		// A copy that stayed open would keep the event running after perf is gone.
		SCOPED(fd_release)
		int event =
			(int)syscall(SYS_pidfd_getfd, pidfd, strtol(entry->d_name, NULL, 10), 0);
		code = event < 0 ? errno : visit(context, event);
		count++;
	}
	closedir(fds);
	if (code)
		return error_set(err, code, "%s: %s", task, strerror(code));
	return count || error_set(err, ENOENT, "perf's events were not found");
}
