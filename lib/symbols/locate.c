#include "symbols/locate.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#define MAX_LINKS 40
#define MAX_DEPTH 64
#define MAX_ENTRIES 4096 // Of a folder that is searched for an inode.
#define MAX_THREADS 16 // That are tried, of one process.
#define SMALLEST_ELF 52
#define HOLD (O_PATH | O_CLOEXEC)

size_t claim_path_length(const char *path)
{
	static const char deleted[] = " (deleted)";
	return strlen(path) - (text_ends_with(path, deleted) ? strlen(deleted) : 0);
}

uint64_t claim_key(const struct file_claim *claim)
{
	uint64_t parts[4] = { claim->device, claim->inode };
	if (!major(claim->device)) {
		parts[2] = hash_bytes(claim->path, claim_path_length(claim->path));
		parts[3] = claim->generation;
	}
	return hash_bytes(parts, sizeof(parts));
}

static int64_t nanoseconds(struct statx_timestamp time)
{
	return clock_from_timespec((struct timespec){ time.tv_sec, time.tv_nsec });
}

bool locate_state(int fd, struct file_state *state)
{
	struct statx status;
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME,
		  &status) < 0)
		return false;
	*state = (struct file_state){ makedev(status.stx_dev_major, status.stx_dev_minor),
				      status.stx_ino,
				      status.stx_size,
				      status.stx_nlink,
				      nanoseconds(status.stx_btime),
				      nanoseconds(status.stx_mtime),
				      nanoseconds(status.stx_ctime) };
	return S_ISREG(status.stx_mode) && status.stx_size >= SMALLEST_ELF;
}

// Only the ctime cannot be set back. But a new link moves it too, and `perf record` links every
// binary that it has seen into its cache.
int64_t locate_change_time(const struct file_state *state)
{
	int64_t time = state->ctime;
	if (state->links > 1)
		time = MIN(time, MAX(state->born, state->mtime));
	return time > clock_wall() ? 0 : time;
}

// The folders from the root down. Going up is going back, so a rename cannot lead outside.
struct trail {
	int fds[MAX_DEPTH];
	size_t depth;
};

static void trail_cut(struct trail *trail, size_t depth)
{
	while (trail->depth > depth)
		close(trail->fds[--trail->depth]);
}

static void trail_release(struct trail *trail)
{
	trail_cut(trail, 0);
}

// By hand, as openat2() is newer than the oldest kernel that we support.
int locate_in_root(const char *root, const char *path)
{
	SCOPED(trail_release) struct trail trail = { .fds = { open(root, HOLD | O_DIRECTORY) } };
	if (trail.fds[0] < 0)
		return -1;
	trail.depth = 1;
	SCOPED(mem_release) char *text = mem_string(path);
	char *rest = text;
	for (unsigned links = 0; rest;) {
		const char *name = strsep(&rest, "/");
		if (!*name || strcmp(name, ".") == 0)
			continue;
		if (strcmp(name, "..") == 0) {
			trail_cut(&trail, MAX(trail.depth - 1, 1));
			continue;
		}
		int folder = trail.fds[trail.depth - 1];
		char target[PATH_MAX];
		ssize_t size = readlinkat(folder, name, target, sizeof(target) - 1);
		if (size > 0) {
			if (++links > MAX_LINKS)
				return -1;
			char *joined = mem_printf("%.*s/%s", (int)size, target, rest ? rest : "");
			free(text);
			rest = text = joined;
			trail_cut(&trail, *target == '/' ? 1 : trail.depth);
			continue;
		}
		int fd = trail.depth < MAX_DEPTH ? openat(folder, name, HOLD | O_NOFOLLOW) : -1;
		if (fd < 0)
			return -1;
		trail.fds[trail.depth++] = fd;
	}
	return trail.fds[--trail.depth];
}

struct search {
	const struct file_claim *claim;
	const struct witness *witness;
	struct located *out;
};

enum evidence {
	SAME_DEVICE, // Only device and inode together identify the file.
	SAME_PATH, // It is at the path, in the right root.
	STILL_MAPPED, // Whatever it holds now is what the process runs now.
	RUNNING, // The kernel lets nobody write to it.
};

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static bool has_another_name(int fd, const struct file_claim *claim)
{
	char link[32], path[PATH_MAX] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) <= 0)
		return false;
	const char *now = base_name(path), *then = base_name(claim->path);
	size_t length = claim_path_length(now);
	return length != claim_path_length(then) || memcmp(now, then, length) != 0;
}

// Takes fd.
static bool consider(const struct search *search, int fd, enum evidence evidence)
{
	SCOPED(fd_release) int held = fd;
	const struct file_claim *claim = search->claim;
	struct file_state state;
	if (fd < 0 || !locate_state(fd, &state))
		return false;
	bool exact = state.device == claim->device && state.inode == claim->inode;
	// Overlayfs may put the layer's number in the upper bits.
	bool similar = !claim->inode || (uint32_t)state.inode == (uint32_t)claim->inode;
	if (!exact && (evidence == SAME_DEVICE || !similar || state.device == claim->device))
		return false;
	int64_t since = locate_change_time(&state), time = search->witness->time;
	bool mapped = evidence >= STILL_MAPPED;
	// What a process has at an address now may have taken the place of what it had then:
	// another layer's file with the same number, or the same library after it was rewritten.
	bool renamed = mapped && (!exact || since > time) && has_another_name(fd, claim);
	if (renamed && !exact && state.ctime <= time && claim->inode)
		return false;
	bool unwritten = evidence == RUNNING || claim->build_id.size ||
			 (state.mtime <= time && (renamed || !state.links));
	if (mapped && unwritten)
		since = MIN(since, time);
	if (since > (mapped ? MAX(time, search->witness->seen) : time))
		return false;
	bool certain = mapped || (exact && state.ctime <= time);
	*search->out = (struct located){ fd_take(&held), state, since, certain };
	return true;
}

// Takes fd, which is a folder of /proc's links to open files, or else an ordinary one.
static bool search_folder(const struct search *search, int fd, bool links, enum evidence evidence)
{
	SCOPED(fd_release) int held = fd;
	SCOPED(fd_release)
	int readable = fd < 0 ? -1 : openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = readable < 0 ? NULL : fdopendir(readable);
	if (!listing)
		return false;
	fd_take(&readable);
	bool found = false;
	const struct dirent *entry;
	for (unsigned seen = 0; !found && seen < MAX_ENTRIES && (entry = readdir(listing)); seen++)
		if (links || entry->d_ino == search->claim->inode)
			found = consider(
				search,
				openat(held, entry->d_name, HOLD | (links ? 0 : O_NOFOLLOW)),
				evidence);
	closedir(listing);
	return found;
}

static bool search_root(const struct search *search, int32_t tid, enum evidence evidence)
{
	char root[32];
	snprintf(root, sizeof(root), "/proc/%d/root", tid);
	return consider(search, locate_in_root(tid ? root : "/", search->claim->path), evidence);
}

// For a file that has been renamed, or that was bound over its neighbour.
static bool search_beside(const struct search *search)
{
	SCOPED(mem_release) char *folder = mem_string(search->claim->path);
	char *slash = strrchr(folder, '/');
	if (slash)
		*slash = 0;
	return slash && search_folder(search, locate_in_root("/", folder), false, SAME_DEVICE);
}

static bool has_left_its_root(int32_t tid)
{
	char link[32], target[1];
	snprintf(link, sizeof(link), "/proc/%d/root", tid);
	return readlink(link, target, sizeof(target)) < 0 && errno == ENOENT;
}

int32_t locate_living_thread(int32_t tid)
{
	char name[32];
	snprintf(name, sizeof(name), "/proc/%d/task", tid);
	DIR *listing = has_left_its_root(tid) ? opendir(name) : NULL;
	if (!listing)
		return tid;
	const struct dirent *entry;
	for (unsigned seen = 0; seen < MAX_THREADS && (entry = readdir(listing)); seen++) {
		int32_t other = (int32_t)strtol(entry->d_name, NULL, 10);
		if (other > 0 && !has_left_its_root(other)) {
			tid = other;
			break;
		}
	}
	closedir(listing);
	return tid;
}

bool locate_mapped(const struct file_claim *claim, const struct witness *witness, bool any_root,
		   struct located *out)
{
	struct search search = { claim, witness, out };
	char name[64];
	int32_t tid = locate_living_thread(witness->tid);
	snprintf(name, sizeof(name), "/proc/%d", tid);
	SCOPED(fd_release) int process = open(name, HOLD | O_DIRECTORY);
	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, witness->start,
		 witness->end);
	if (process >= 0 && consider(&search, openat(process, name, HOLD), STILL_MAPPED))
		return true;
	if (!claim->inode)
		return false;
	// Following map_files takes a capability, and the mapping may have been split since.
	if (process >= 0 &&
	    (consider(&search, openat(process, "exe", HOLD), RUNNING) ||
	     search_root(&search, tid, SAME_PATH) ||
	     search_folder(&search, openat(process, "map_files", HOLD), true, STILL_MAPPED) ||
	     search_folder(&search, openat(process, "fd", HOLD), true, SAME_DEVICE)))
		return true;
	return (witness->ancestor > 1 && search_root(&search, witness->ancestor, SAME_PATH)) ||
	       search_root(&search, 0, any_root ? SAME_PATH : SAME_DEVICE) ||
	       search_root(&search, 1, SAME_DEVICE) || search_beside(&search);
}

int locate_reopen(int fd)
{
	char name[32];
	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	return open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // So as to wait for no lease.
}

uint64_t locate_root_key(int32_t tid)
{
	char root[32];
	snprintf(root, sizeof(root), "/proc/%d/root", tid);
	struct statx status = { 0 };
	if (statx(AT_FDCWD, tid ? root : "/", AT_STATX_DONT_SYNC,
		  STATX_INO | STATX_BTIME | STATX_MNT_ID, &status) < 0)
		return 0;
	const uint64_t parts[] = { status.stx_dev_major, status.stx_dev_minor, status.stx_ino,
				   status.stx_mnt_id, (uint64_t)nanoseconds(status.stx_btime) };
	return hash_bytes(parts, sizeof(parts)) | 1;
}
