#include "host/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define AMPLE_BYTES (64 * MIB)

static const char *absolute_variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value == '/' ? value : NULL;
}

char *paths_state_dir(void)
{
	if (geteuid() == 0)
		return mem_string("/var/lib/perfsnap/agent");
	const char *state = absolute_variable("XDG_STATE_HOME"), *home = absolute_variable("HOME");
	if (state)
		return mem_printf("%s/perfsnap/agent", state);
	if (home && faccessat(AT_FDCWD, home, W_OK, AT_EACCESS) == 0)
		return mem_printf("%s/.local/state/perfsnap/agent", home);
	return mem_printf("/var/tmp/perfsnap-agent-%u", geteuid());
}

char *paths_socket(const char *state_dir)
{
	if (!state_dir && geteuid() == 0)
		return mem_string(PATHS_SYSTEM_SOCKET);
	SCOPED(mem_release) char *usual = paths_state_dir();
	return mem_printf("%s/agent.sock", state_dir ? state_dir : usual);
}

int64_t paths_free_bytes(const char *path)
{
	struct statfs fs;
	if (statfs(path, &fs) < 0)
		return -1;
	// A tmpfs with no limit reports no blocks at all.
	return fs.f_blocks ? (int64_t)(fs.f_bavail * (uint64_t)fs.f_bsize) : INT64_MAX;
}

char *paths_memory_dir(void)
{
	const char *candidates[] = { "/dev/shm", "/run", absolute_variable("XDG_RUNTIME_DIR"),
				     "/tmp" };
	const char *best = NULL;
	int64_t most = 0;
	for (size_t i = 0; i < ARRAY_SIZE(candidates) && most < (int64_t)AMPLE_BYTES; i++) {
		const char *path = candidates[i];
		struct statfs fs;
		if (!path || statfs(path, &fs) < 0 || fs.f_type != TMPFS_MAGIC ||
		    faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) < 0)
			continue;
		int64_t room = paths_free_bytes(path);
		if (room > most) {
			most = room;
			best = path;
		}
	}
	return best ? mem_string(best) : NULL;
}

static bool is_program(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0;
}

char *paths_program(const char *name)
{
	const char *variable = getenv("PATH");
	if (strchr(name, '/')) {
		// Links are kept, so that an upgraded perf is found at the next restart.
		SCOPED(mem_release) char *here = *name == '/' ? NULL : getcwd(NULL, 0);
		if (is_program(name))
			return here ? mem_printf("%s/%s", here, name) : mem_string(name);
	} else {
		SCOPED(mem_release) char *folders = mem_string(variable ? variable : USUAL_PATH);
		for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
			char *path = mem_printf("%s/%s", folder, name);
			if (*folder == '/' && is_program(path))
				return path;
			free(path);
		}
	}
	return NULL;
}

char *paths_perf(const char *given, struct error *err)
{
	const char *name = given ? given : "perf";
	char *path = paths_program(name);
	if (path)
		return path;
	error_format(err, ENOENT,
		     "%s is not %s. Install perf (Debian: apt install linux-perf; Ubuntu: apt "
		     "install linux-tools-$(uname -r); Fedora and RHEL: dnf install perf), or give "
		     "its path with --perf",
		     name, strchr(name, '/') ? "a program" : "on the PATH");
	return NULL;
}
