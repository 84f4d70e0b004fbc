#include "tools/cli/hook/private_agent.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "tools/cli/hook/keeper.h"

#define MAX_ATTEMPTS 100
#define PATIENCE (2 * MINUTE) // For the keeper to clear up.

static char *folder_path(void)
{
	const char *temporary = getenv("TMPDIR");
	return mem_printf("%s/perfsnap-hook-%u",
			  temporary && *temporary == '/' ? temporary : "/tmp", geteuid());
}

// False if the folder was removed in the meantime.
static bool lock_folder(int dir, const char *folder)
{
	struct stat held, there;
	return TEMP_FAILURE_RETRY(flock(dir, LOCK_EX)) == 0 && fstat(dir, &held) == 0 &&
	       lstat(folder, &there) == 0 && held.st_ino == there.st_ino;
}

// The lock that says that there is a keeper, or -1 with errno EWOULDBLOCK if one has it.
static int claim_keeping(int dir)
{
	SCOPED(fd_release) int fd = openat(dir, KEEPER_ALIVE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? fd_take(&fd) : -1;
}

static bool hold(int dir, const char *key, int64_t limit, struct error *err)
{
	SCOPED(mem_release) char *name = mem_printf(KEEPER_HOLD_PREFIX "%s", key);
	SCOPED(fd_release) int fd = openat(dir, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	struct timespec deadline = clock_to_timespec(clock_wall() + limit);
	return (fd >= 0 && futimens(fd, (struct timespec[]){ deadline, deadline }) == 0) ||
	       error_set(err, errno, "note the span: %m");
}

// Fails with ENOENT if the folder went away, so that it is worth another try.
static bool try_to_join(const char *folder, const char *key, int64_t limit, struct error *err)
{
	SCOPED(fd_release) int dir = file_open_private_dir(folder, err);
	if (dir < 0)
		return false;
	if (!lock_folder(dir, folder))
		return error_set(err, ENOENT, "%s cannot be locked", folder);
	SCOPED(fd_release) int alive = claim_keeping(dir);
	if (alive < 0 && errno != EWOULDBLOCK)
		return error_set(err, errno, "lock %s/" KEEPER_ALIVE ": %m", folder);
	if (alive >= 0 && faccessat(dir, KEEPER_LOG, F_OK, 0) == 0) {
		keeper_remove_folder(folder); // Its keeper was killed.
		return error_set(err, ENOENT, "%s cannot be cleared", folder);
	}
	if (!hold(dir, key, limit, err))
		return false;
	if (alive < 0)
		return true;
	// The limit counts from when the agent records, however long its start took.
	bool started = keeper_start(folder, alive, err) && hold(dir, key, limit, err);
	err->code = ECHILD;
	return started;
}

char *private_agent_join(const char *key, int64_t limit, struct error *err)
{
	SCOPED(mem_release) char *folder = folder_path();
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		if (try_to_join(folder, key, limit, err))
			return mem_printf("%s/" KEEPER_SOCKET, folder);
		if (err->code != ENOENT)
			break;
	}
	private_agent_leave(key);
	return NULL;
}

// -1 unless it is there and ours.
static int open_folder(const char *folder)
{
	SCOPED(fd_release) int dir = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	bool ours = dir >= 0 && fstat(dir, &status) == 0 && status.st_uid == geteuid();
	return ours ? fd_take(&dir) : -1;
}

char *private_agent_find(const char *key)
{
	SCOPED(mem_release) char *folder = folder_path();
	SCOPED(mem_release) char *name = mem_printf(KEEPER_HOLD_PREFIX "%s", key);
	SCOPED(fd_release) int dir = open_folder(folder);
	bool held = dir >= 0 && faccessat(dir, name, F_OK, 0) == 0;
	return held ? mem_printf("%s/" KEEPER_SOCKET, folder) : NULL;
}

void private_agent_leave(const char *key)
{
	SCOPED(mem_release) char *folder = folder_path();
	SCOPED(mem_release) char *name = mem_printf(KEEPER_HOLD_PREFIX "%s", key);
	SCOPED(fd_release) int dir = open_folder(folder);
	if (dir < 0 || !lock_folder(dir, folder))
		return;
	unlinkat(dir, name, 0);
	int64_t deadline = clock_monotonic() + PATIENCE;
	do {
		SCOPED(fd_release) int alive = claim_keeping(dir);
		if (alive >= 0)
			keeper_remove_folder(folder);
		if (alive >= 0 || keeper_is_held(folder))
			return;
		flock(dir, LOCK_UN);
		struct timespec pause = clock_to_timespec(5 * MILLISECOND);
		nanosleep(&pause, NULL);
	} while (lock_folder(dir, folder) && clock_monotonic() < deadline);
}
