#include "fold/watcher.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/vec.h"
#include "perfdata/record.h"

#define RING_BYTES (128 * KIB) // On each CPU: the mappings of two hundred execs.
#define MAX_RECORD (8 * KIB) // Room for the longest path.

// The first record is read at once. While more keep coming, they are read in batches this far
// apart.
#define SHORT_PAUSE (5 * MILLISECOND)
#define LONG_PAUSE (22 * MILLISECOND) // Once they name only files that are pinned already.
#define TICK (4 * MILLISECOND) // Give or take half of this, to end with the scheduler's tick.

struct ring {
	int fd;
	struct perf_event_mmap_page *page;
};

struct watcher {
	struct loop *loop;
	struct pins *pins;
	struct scouts *scouts;
	pid_t pid;
	VEC(struct ring) rings;
	size_t page_bytes, ring_bytes;
	struct loop_watch all; // An epoll of the rings, so that one call stops or starts listening.
	struct loop_timer timer;
	int64_t pause; // 0 while it listens.
	bool saw_new_file;
	struct map parents; // By pid, of recent forks.
	void (*note)(void *context, int32_t pid, bool execed); // Or NULL.
	void *context;
};

static void note_fork(struct watcher *watcher, const uint8_t *record)
{
	struct perf_task task;
	if (!perf_decode_task(record, &task) || task.pid != task.tid || task.parent_pid <= 0)
		return;
	if (watcher->parents.count >= 1024)
		map_deinit(&watcher->parents);
	map_put(&watcher->parents, (uint32_t)task.pid, (uint32_t)task.parent_pid);
	if (watcher->note)
		watcher->note(watcher->context, task.pid, false);
}

static void note_exec(struct watcher *watcher, const uint8_t *record)
{
	struct perf_comm comm;
	if (watcher->note && perf_decode_comm(record, &comm) && comm.exec && comm.pid > 0)
		watcher->note(watcher->context, comm.pid, true);
}

static void pin(struct watcher *watcher, const uint8_t *record, int64_t wall_offset)
{
	struct perf_mapping mapping;
	if (!perf_decode_mapping(record, &mapping) || !mapping.executable)
		return;
	int64_t time = (int64_t)load_u64(record + perf_record_head(record).size - sizeof(time), 0);
	struct file_claim claim = { makedev(mapping.major, mapping.minor), mapping.inode,
				    .path = mapping.path, .generation = mapping.generation };
	struct witness witness = { mapping.pid,
				   (int32_t)map_get(&watcher->parents, (uint32_t)mapping.pid),
				   mapping.start, mapping.end, time + wall_offset };
	watcher->saw_new_file |= pins_request(watcher->pins, &claim, &witness);
	scouts_mapped(watcher->scouts, &claim, &witness, mapping.offset);
}

static void copy_out(const struct watcher *watcher, const struct ring *ring, uint64_t position,
		     void *out, size_t size)
{
	const uint8_t *data = (const uint8_t *)ring->page + watcher->page_bytes;
	size_t at = position % watcher->ring_bytes, first = MIN(size, watcher->ring_bytes - at);
	memcpy(out, data + at, first);
	memcpy((uint8_t *)out + first, data, size - first);
}

// Returns whether there were records.
static bool drain(struct watcher *watcher, const struct ring *ring, int64_t wall_offset)
{
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->page->data_tail;
	if (head == tail)
		return false;
	uint8_t record[MAX_RECORD];
	for (struct perf_event_header header; tail < head;
	     tail += MAX(header.size, sizeof(header))) {
		copy_out(watcher, ring, tail, &header, sizeof(header));
		if (header.size > sizeof(record) || header.size < 2 * sizeof(header))
			continue;
		copy_out(watcher, ring, tail, record, header.size);
		if (header.type == PERF_RECORD_MMAP2)
			pin(watcher, record, wall_offset);
		else if (header.type == PERF_RECORD_FORK)
			note_fork(watcher, record);
		else if (header.type == PERF_RECORD_COMM)
			note_exec(watcher, record);
		else if (header.type == PERF_RECORD_LOST)
			scouts_rescan(watcher->scouts);
	}
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
	return true;
}

static void read_batch(void *context)
{
	struct watcher *watcher = context;
	int64_t now = clock_monotonic(), wall_offset = clock_wall() - now;
	bool any = watcher->saw_new_file = false;
	vec_each(ring, &watcher->rings)
		any |= drain(watcher, ring, wall_offset);
	if (any != (watcher->pause > 0))
		loop_watch(watcher->loop, &watcher->all, any ? 0 : EPOLLIN, &(struct error){ 0 });
	watcher->pause = !any			 ? 0
			 : watcher->saw_new_file ? SHORT_PAUSE
						 : MIN(watcher->pause + SHORT_PAUSE, LONG_PAUSE);
	if (any)
		loop_schedule(watcher->loop, &watcher->timer, now + watcher->pause - TICK / 2);
}

static void on_ready(void *context, uint32_t events)
{
	struct watcher *watcher = context;
	struct epoll_event ready[64];
	while (events &&
	       epoll_wait(watcher->all.fd, ready, ARRAY_SIZE(ready), 0) == ARRAY_SIZE(ready))
		continue;
	read_batch(watcher);
}

static bool open_ring(struct watcher *watcher, int cpu, struct error *err)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.inherit = watcher->pid != WATCHER_ALL,
		.exclude_kernel = watcher->pid != WATCHER_ALL,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.sample_id_all = 1,
		.watermark = 1,
		.wakeup_watermark = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
	SCOPED(fd_release)
	int fd = (int)syscall(SYS_perf_event_open, &attr, watcher->pid, cpu, -1,
			      PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		return errno == ENODEV ||
		       errno == EINVAL || // It is offline, or there is no such CPU.
		       error_set(err, errno, "open a perf event on CPU %d: %m", cpu);
	void *page = mmap(NULL, watcher->page_bytes + watcher->ring_bytes, PROT_READ | PROT_WRITE,
			  MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return error_set(err, errno, "map a perf event's buffer: %m");
	vec_push(&watcher->rings, (struct ring){ fd, page });
	struct epoll_event event = { EPOLLIN | EPOLLET };
	return epoll_ctl(watcher->all.fd, EPOLL_CTL_ADD, fd_take(&fd), &event) == 0 ||
	       error_set(err, errno, "listen to a perf event: %m");
}

static void close_rings(struct watcher *watcher)
{
	vec_each(ring, &watcher->rings) {
		munmap(ring->page, watcher->page_bytes + watcher->ring_bytes);
		close(ring->fd);
	}
	vec_free(&watcher->rings);
}

bool watcher_reopen(struct watcher *watcher, struct error *err)
{
	read_batch(watcher);
	close_rings(watcher);
	// The list of possible CPUs may have gaps, so go on until as many as are online have
	// answered.
	long online = sysconf(_SC_NPROCESSORS_ONLN), configured = sysconf(_SC_NPROCESSORS_CONF);
	for (int cpu = 0; cpu < configured || (cpu < 8192 && (long)watcher->rings.count < online);
	     cpu++)
		if (!open_ring(watcher, cpu, err))
			return false;
	scouts_rescan(watcher->scouts);
	return watcher->rings.count || error_set(err, ENODEV, "no CPU takes a perf event");
}

struct watcher *watcher_create(struct loop *loop, struct pins *pins, struct scouts *scouts,
			       pid_t pid, struct error *err)
{
	struct watcher *watcher = mem_zeroed(1, sizeof(*watcher));
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	*watcher = (struct watcher){ loop,
				     pins,
				     scouts,
				     pid,
				     .page_bytes = page,
				     .ring_bytes = MAX(page, RING_BYTES),
				     .all = { epoll_create1(EPOLL_CLOEXEC), on_ready, watcher },
				     .timer = { read_batch, watcher, .leeway = TICK } };
	if (loop_watch(loop, &watcher->all, EPOLLIN, err) && watcher_reopen(watcher, err))
		return watcher;
	watcher_destroy(watcher);
	return NULL;
}

void watcher_listen(struct watcher *watcher, void (*note)(void *context, int32_t pid, bool execed),
		    void *context)
{
	watcher->note = note;
	watcher->context = context;
}

void watcher_destroy(struct watcher *watcher)
{
	if (!watcher)
		return;
	loop_cancel(watcher->loop, &watcher->timer);
	loop_unwatch(watcher->loop, &watcher->all);
	close_rings(watcher);
	fd_release(&watcher->all.fd);
	map_deinit(&watcher->parents);
	free(watcher);
}
