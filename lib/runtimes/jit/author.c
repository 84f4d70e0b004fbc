#include "runtimes/jit/author.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define HOLD (O_PATH | O_CLOEXEC)
#define MAX_PROC_FILE MIB // A status lists every group.
#define STAT_FIELDS_BEFORE_START 19 // After the name.
#define MAX_DESCRIPTORS 128 // A runtime opens these files early.

static const struct {
	const char *prefix, *suffix;
} spellings[JIT_FORMATS] = { [JIT_DUMP] = { "jit-", ".dump" }, [JIT_MAP] = { "perf-", ".map" } };

struct file_name {
	char text[32];
};

static struct file_name name_for(int32_t pid, enum jit_format format)
{
	struct file_name name;
	snprintf(name.text, sizeof(name.text), "%s%d%s", spellings[format].prefix, pid,
		 spellings[format].suffix);
	return name;
}

int32_t author_pid_in_path(const char *path, enum jit_format format)
{
	const char *slash = strrchr(path, '/');
	if (!slash || !text_starts_with(slash + 1, spellings[format].prefix))
		return 0;
	long pid = strtol(slash + 1 + strlen(spellings[format].prefix), NULL, 10);
	if (pid <= 0 || pid > INT32_MAX)
		return 0;
	struct file_name name = name_for((int32_t)pid, format);
	bool exact = claim_path_length(slash + 1) == strlen(name.text) &&
		     text_starts_with(slash + 1, name.text);
	return exact ? (int32_t)pid : 0;
}

struct author author_of(int32_t pid)
{
	return (struct author){ pid, .tmp = -1, .memory = -1, .files = { { -1 }, { -1 } } };
}

struct author author_copy(const struct author *author)
{
	struct author copy = *author;
	copy.memory = -1;
	copy.tmp = fcntl(author->tmp, F_DUPFD_CLOEXEC, 0);
	for (size_t i = 0; i < JIT_FORMATS; i++)
		copy.files[i].fd = fcntl(author->files[i].fd, F_DUPFD_CLOEXEC, 0);
	return copy;
}

void author_deinit(struct author *author)
{
	fd_release(&author->tmp);
	fd_release(&author->memory);
	for (size_t i = 0; i < JIT_FORMATS; i++)
		fd_release(&author->files[i].fd);
}

uint64_t author_lane(int32_t pid)
{
	char path[48];
	snprintf(path, sizeof(path), "/proc/%d/ns/mnt", pid);
	struct stat status = { 0 };
	stat(path, &status);
	return ~(uint64_t)status.st_ino; // Apart from the numbers of devices.
}

static int open_process(int32_t tid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", tid);
	return open(path, HOLD | O_DIRECTORY);
}

static char *read_text(int process, const char *name, struct buf *text)
{
	text->size = 0;
	if (!file_read(process, name, MAX_PROC_FILE, text, &(struct error){ 0 }))
		text->size = 0;
	return buf_text(text);
}

// -1 if it is gone.
static int64_t read_start(int process)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	const char *at = strrchr(read_text(process, "stat", &text), ')');
	for (unsigned i = 0; at && i <= STAT_FIELDS_BEFORE_START; i++)
		at = strchr(at + 1, ' ');
	return at ? strtoll(at, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK)) : -1;
}

static int64_t unix_time(int64_t since_boot)
{
	return clock_wall() - clock_read(CLOCK_BOOTTIME) + since_boot;
}

bool author_is_gone(const struct author *author)
{
	SCOPED(fd_release) int process = open_process(author->pid);
	return process < 0 || read_start(process) != author->started;
}

int64_t author_start_time(const struct author *author)
{
	return author->inner_pid ? unix_time(author->started) : 0;
}

static int64_t read_clock_offset(int process)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	char *at = strchrnul(read_text(process, "timens_offsets", &text), ' '); // Monotonic's.
	struct timespec offset = { strtoll(at, &at, 10) };
	offset.tv_nsec = strtol(at, NULL, 10);
	return clock_from_timespec(offset);
}

static bool read_identity(int process, struct author *author)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	const char *status = read_text(process, "status", &text);
	char *users = strstr(status, "\nUid:"), *pids = strstr(status, "\nNStgid:");
	if (!users)
		return false;
	users += strlen("\nUid:");
	for (size_t i = 0; i < ARRAY_SIZE(author->users); i++)
		author->users[i] = (uid_t)strtoul(users, &users, 10);
	author->inner_pid = author->pid;
	for (pids = pids ? strchr(pids, '\t') : NULL; pids && *pids == '\t';)
		author->inner_pid = (int32_t)strtol(pids + 1, &pids, 10);
	author->clock_offset = read_clock_offset(process);
	return true;
}

static bool look_at(int fd, struct statx *status)
{
	return !statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME,
		      status);
}

// Takes fd, if it is a regular file with this inode, or with any for 0.
static bool adopt(struct author_file *file, int fd, uint64_t inode, bool proven)
{
	SCOPED(fd_release) int held = fd;
	struct statx status;
	// Overlayfs may put the layer's number in the upper bits.
	if (!look_at(fd, &status) || !S_ISREG(status.stx_mode) ||
	    (inode && (uint32_t)status.stx_ino != (uint32_t)inode))
		return false;
	fd_release(&file->fd);
	*file = (struct author_file){ fd_take(&held), proven };
	return true;
}

static bool is_its_user(const struct author *author, uid_t user)
{
	for (size_t i = 0; author->inner_pid && i < ARRAY_SIZE(author->users); i++)
		if (author->users[i] == user)
			return true;
	const char *caller = author->inner_pid ? NULL : getenv("SUDO_UID");
	return !user || user == geteuid() || (caller && strtoul(caller, NULL, 10) == user);
}

static bool is_same_file(int fd, const struct statx *other)
{
	struct statx status;
	return look_at(fd, &status) && status.stx_ino == other->stx_ino &&
	       status.stx_dev_major == other->stx_dev_major &&
	       status.stx_dev_minor == other->stx_dev_minor;
}

// Anyone can put anything in /tmp. `until` is when the pid may have become another process's.
static void search_tmp(struct author *author, enum jit_format format, int64_t until, bool taken)
{
	struct author_file *file = &author->files[format];
	struct file_name name = name_for(author->inner_pid ?: author->pid, format);
	SCOPED(fd_release) int fd = openat(author->tmp, name.text, HOLD | O_NOFOLLOW);
	struct statx status;
	if (fd < 0 || !look_at(fd, &status) || is_same_file(file->fd, &status))
		return;
	struct statx_timestamp time = taken ? status.stx_mtime : status.stx_btime;
	if (!S_ISREG(status.stx_mode) || status.stx_nlink > 1)
		file->refusal = JIT_NOT_A_FILE;
	else if (!is_its_user(author, status.stx_uid))
		file->refusal = author->inner_pid ? JIT_OTHER_OWNER : JIT_OWNER_UNKNOWN;
	else if (clock_from_timespec((struct timespec){ time.tv_sec, time.tv_nsec }) > until)
		file->refusal = JIT_STALE;
	else
		adopt(file, fd_take(&fd), 0, false);
}

// This finds them in any folder, and after they have been deleted.
static void search_descriptors(struct author *author, int process)
{
	SCOPED(fd_release) int folder = openat(process, "fd", HOLD | O_DIRECTORY);
	struct stat status = { 0 };
	fstat(folder, &status);
	// From Linux 6.2 on, the folder's size is the number of descriptors.
	off_t left = status.st_size ? status.st_size : MAX_DESCRIPTORS;
	for (int fd = 0; fd < MAX_DESCRIPTORS && left; fd++) {
		char link[16], path[PATH_MAX];
		snprintf(link, sizeof(link), "%d", fd);
		ssize_t size = readlinkat(folder, link, path, sizeof(path) - 1);
		left -= size >= 0;
		path[MAX(size, 0)] = 0;
		struct stat access;
		for (enum jit_format format = 0; format < JIT_FORMATS; format++)
			if (author_pid_in_path(path, format) == author->inner_pid &&
			    fstatat(folder, link, &access, AT_SYMLINK_NOFOLLOW) == 0 &&
			    (access.st_mode & S_IWUSR))
				adopt(&author->files[format], openat(folder, link, HOLD), 0, true);
	}
}

static int find_path(const char *root, const char *path)
{
	SCOPED(mem_release) char *plain = mem_printf("%.*s", (int)claim_path_length(path), path);
	return locate_in_root(root, plain);
}

static void search_marker(struct author *author, const struct author_marker *marker, int process,
			  const char *root)
{
	struct author_file *file = &author->files[JIT_DUMP];
	if (!marker->path || file->proven)
		return;
	if (author->inner_pid && author_pid_in_path(marker->path, JIT_DUMP) != author->inner_pid)
		return; // Its parent's.
	char link[64];
	snprintf(link, sizeof(link), "map_files/%" PRIx64 "-%" PRIx64, marker->start, marker->end);
	// A deleted file's number is soon another's, so a path alone proves less.
	if (!adopt(file, openat(process, link, HOLD), marker->inode, true) && file->fd < 0)
		adopt(file, find_path(root, marker->path), marker->inode, false);
}

static void search_living(struct author *author, const struct author_query *query, int process)
{
	int32_t tid = locate_living_thread(author->pid);
	SCOPED(fd_release) int thread = tid == author->pid ? -1 : open_process(tid);
	process = thread < 0 ? process : thread;
	char root[48];
	snprintf(root, sizeof(root), "/proc/self/fd/%d/root", process);
	int tmp = locate_in_root(root, "/tmp");
	if (tmp >= 0) {
		fd_release(&author->tmp);
		author->tmp = tmp;
	}
	if (query->wants_memory)
		author->memory = openat(process, "mem", HOLD);
	if (query->thorough)
		search_descriptors(author, process);
	search_marker(author, &query->marker, process, root);
}

// The user vouches for these.
static bool search_symfs(struct author *author, const struct author_query *query)
{
	const char *marker = query->marker.path;
	if (marker)
		adopt(&author->files[JIT_DUMP], find_path(query->symfs, marker), 0, true);
	const int32_t pids[] = { author->pid, author->inner_pid,
				 marker ? author_pid_in_path(marker, JIT_DUMP) : 0 };
	bool any = false;
	for (enum jit_format format = 0; format < JIT_FORMATS; format++) {
		struct author_file *file = &author->files[format];
		for (size_t i = 0; i < ARRAY_SIZE(pids) && !file->proven; i++) {
			SCOPED(mem_release)
			char *path = mem_printf("/tmp/%s", name_for(pids[i], format).text);
			adopt(file, locate_in_root(query->symfs, path), 0, true);
		}
		any |= file->proven;
	}
	return any;
}

void author_search(struct author *author, const struct author_query *query)
{
	SCOPED(fd_release) int process = query->same_host ? open_process(author->pid) : -1;
	int64_t started = process < 0 ? -1 : read_start(process);
	author->alive = started >= 0 &&
			(author->inner_pid ? started == author->started
					   : unix_time(started) <= query->seen) &&
			read_identity(process, author);
	if (author->alive)
		author->started = started;
	if ((query->symfs && search_symfs(author, query)) || !query->same_host)
		return;
	if (author->alive) {
		search_living(author, query, process);
	} else if (query->after_the_fact && !author->inner_pid) {
		fd_release(&author->tmp);
		author->tmp = locate_in_root("/", "/tmp");
		search_marker(author, &query->marker, -1, "/");
	}
	bool taken = started >= 0 && !author->alive;
	int64_t until = taken ? unix_time(started) : author->alive ? INT64_MAX : query->ended;
	for (enum jit_format format = 0; format < JIT_FORMATS; format++)
		if (!author->files[format].proven || (format == JIT_MAP && author->alive))
			search_tmp(author, format, until, taken);
}
