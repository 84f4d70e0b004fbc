#include "agent/labels/throttles.h"

#include <ctype.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/file.h"
#include "base/text.h"

#define MAX_DEPTH 16

struct quota {
	int fd; // Of cpu.stat.
	int64_t throttled;
};

struct cgroup {
	char *path;
	int64_t wanted;
	point_list points; // The first may be from an earlier window.
	int64_t reported; // The time of the last point that a report has had.
	bool first_reported; // In a closed window.

	// The poller's own.
	VEC(struct quota) quotas;
	int64_t checked, total;
};

typedef VEC(struct cgroup *) cgroup_list;

struct throttles {
	const char *top;
	int64_t retention;
	pthread_mutex_t lock;
	struct map by_path;
	size_t points;
	size_t files; // The poller's own.
	_Atomic size_t limited;
};

struct throttles *throttles_create(const char *top, int64_t retention)
{
	struct throttles *t = mem_zeroed(1, sizeof(*t));
	*t = (struct throttles){ top, retention, PTHREAD_MUTEX_INITIALIZER };
	return t;
}

static uint64_t key_of(const char *path)
{
	return hash_bytes(path, strlen(path));
}

static void close_quotas(struct throttles *t, struct cgroup *cgroup)
{
	vec_each(quota, &cgroup->quotas)
		close(quota->fd);
	t->files -= cgroup->quotas.count;
	vec_free(&cgroup->quotas);
}

static void destroy_cgroup(struct throttles *t, struct cgroup *cgroup)
{
	close_quotas(t, cgroup);
	vec_free(&cgroup->points);
	free(cgroup->path);
	free(cgroup);
}

void throttles_destroy(struct throttles *t)
{
	if (!t)
		return;
	map_each(slot, &t->by_path)
		destroy_cgroup(t, (struct cgroup *)(uintptr_t)slot->value);
	map_deinit(&t->by_path);
	free(t);
}

void throttles_follow(struct throttles *t, const char *path, int64_t now)
{
	if (!t->top || *path != '/' || !path[1] || text_starts_with(path, "/.."))
		return;
	pthread_mutex_lock(&t->lock);
	struct cgroup *cgroup = map_get_pointer(&t->by_path, key_of(path));
	if (!cgroup && t->by_path.count < THROTTLES_MAX_CGROUPS) {
		cgroup = mem_zeroed(1, sizeof(*cgroup));
		cgroup->path = mem_string(path);
		map_put_pointer(&t->by_path, key_of(path), cgroup);
	}
	if (cgroup)
		cgroup->wanted = now;
	pthread_mutex_unlock(&t->lock);
}

// Nanoseconds, or -1 once the cgroup has been removed.
static int64_t read_throttled(int fd)
{
	char text[KIB];
	ssize_t size = pread(fd, text, sizeof(text) - 1, 0);
	text[MAX(size, 0)] = 0;
	const char *two = strstr(text, "\nthrottled_usec "),
		   *one = strstr(text, "\nthrottled_time ");
	if (!one && !two)
		return -1;
	int64_t value = strtoll(strchr(two ? two : one, ' '), NULL, 10);
	return two ? MIN(value, INT64_MAX / MICROSECOND) * MICROSECOND : value;
}

// Without one, version 2 says "max" and version 1 says "-1".
static bool has_quota(int dir)
{
	SCOPED(fd_release) int fd = openat(dir, "cpu.max", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		fd = openat(dir, "cpu.cfs_quota_us", O_RDONLY | O_CLOEXEC);
	unsigned char first;
	return fd >= 0 && read(fd, &first, 1) == 1 && isdigit(first);
}

static void find_quotas(struct throttles *t, struct cgroup *cgroup)
{
	close_quotas(t, cgroup);
	SCOPED(fd_release) int dir = open(t->top, O_PATH | O_DIRECTORY | O_CLOEXEC);
	SCOPED(mem_release) char *path = mem_string(cgroup->path + 1);
	char *rest = path;
	for (size_t i = 0; i < MAX_DEPTH && rest && t->files < THROTTLES_MAX_FILES; i++) {
		SCOPED(fd_release) int parent = fd_take(&dir);
		if ((dir = openat(parent, strsep(&rest, "/"), O_PATH | O_DIRECTORY | O_CLOEXEC)) <
		    0)
			break;
		int fd = has_quota(dir) ? openat(dir, "cpu.stat", O_RDONLY | O_CLOEXEC) : -1;
		if (fd < 0)
			continue;
		vec_push(&cgroup->quotas, (struct quota){ fd, read_throttled(fd) });
		t->files++;
	}
}

// A pod's quota and its container's often run out together, so only the larger rise is counted.
static void read_quotas(struct cgroup *cgroup)
{
	int64_t rise = 0;
	vec_each(quota, &cgroup->quotas) {
		int64_t throttled = read_throttled(quota->fd);
		if (throttled >= 0 && quota->throttled >= 0)
			rise = MAX(rise, throttled - quota->throttled);
		quota->throttled = throttled;
	}
	cgroup->total += rise;
}

static void poll_cgroup(struct throttles *t, struct cgroup *cgroup, int64_t now)
{
	bool limited = cgroup->quotas.count;
	read_quotas(cgroup);
	pthread_mutex_lock(&t->lock);
	bool expired = now - cgroup->wanted > t->retention;
	bool due = !cgroup->checked ||
		   (cgroup->wanted > cgroup->checked && now - cgroup->checked >= THROTTLES_RECHECK);
	if (expired) {
		t->points -= cgroup->points.count;
		map_remove(&t->by_path, key_of(cgroup->path));
	}
	pthread_mutex_unlock(&t->lock);
	if (expired) {
		destroy_cgroup(t, cgroup);
		return;
	}
	if (due) {
		find_quotas(t, cgroup);
		cgroup->checked = now;
	}
	pthread_mutex_lock(&t->lock);
	if ((limited || cgroup->quotas.count) && t->points < THROTTLES_MAX_POINTS) {
		vec_push(&cgroup->points, (struct profile_point){ now, (double)cgroup->total });
		t->points++;
	}
	pthread_mutex_unlock(&t->lock);
}

void throttles_poll(struct throttles *t, int64_t now)
{
	cgroup_list all = { 0 };
	size_t limited = 0;
	pthread_mutex_lock(&t->lock);
	map_each(slot, &t->by_path)
		vec_push(&all, (struct cgroup *)(uintptr_t)slot->value);
	pthread_mutex_unlock(&t->lock);
	vec_each(cgroup, &all) {
		limited += (*cgroup)->quotas.count > 0;
		poll_cgroup(t, *cgroup, now);
	}
	t->limited = limited;
	vec_free(&all);
}

static size_t count_before(const struct cgroup *cgroup, int64_t time)
{
	size_t count = 0;
	while (count < cgroup->points.count && cgroup->points.items[count].time < time)
		count++;
	return count;
}

// A rise needs the point before it. If no snapshot has had that, it is moved into this one.
static void report(struct cgroup *cgroup, int64_t start, int64_t end, point_list *out)
{
	size_t from = count_before(cgroup, start), until = count_before(cgroup, end);
	const struct profile_point *points = cgroup->points.items;
	if (until <= from || points[until - 1].value <= points[from ? from - 1 : 0].value)
		return;
	if (from && !(from == 1 && cgroup->first_reported) && points[from].time > start)
		vec_push(out, (struct profile_point){ start, points[from - 1].value });
	for (size_t i = from; i < until; i++)
		vec_push(out, points[i]);
	cgroup->reported = points[until - 1].time;
}

void throttles_report(struct throttles *t, const char *path, int64_t start, int64_t end,
		      point_list *out)
{
	pthread_mutex_lock(&t->lock);
	struct cgroup *cgroup = map_get_pointer(&t->by_path, key_of(path));
	if (cgroup)
		report(cgroup, start, end, out);
	pthread_mutex_unlock(&t->lock);
}

void throttles_forget(struct throttles *t, int64_t end)
{
	pthread_mutex_lock(&t->lock);
	map_each(slot, &t->by_path) {
		struct cgroup *cgroup = (struct cgroup *)(uintptr_t)slot->value;
		size_t old = count_before(cgroup, end);
		if (!old)
			continue;
		vec_remove(&cgroup->points, 0, old - 1);
		t->points -= old - 1;
		cgroup->first_reported = cgroup->points.items[0].time == cgroup->reported;
	}
	pthread_mutex_unlock(&t->lock);
}

size_t throttles_count_limited(struct throttles *t)
{
	return t->limited;
}
