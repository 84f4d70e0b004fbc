#include "bpf/sweeper.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/workers.h"
#include "bpf/waits_shared.h"
#include "perfdata/assist.h"

#define PATIENCE (2 * SECOND) // For one thread's memory, which may be a file of a hung mount.
#define BETWEEN_PASSES (10 * MILLISECOND)
#define PASSES 3

ASSIST_EMBED(sweep);

// A sweep has a thread of its own, so that it can be left behind.
struct sweeper {
	struct bpf_object *object;
	struct bpf_link *link;
	struct ring_buffer *ring;
	pthread_t thread;
	bool stuck;
	_Atomic uint64_t progress;

	// The thread's, while there is one.
	struct waits_order order;
	struct waits_sweep sweep;
	struct waits_swept swept;
	int code;
};

// Gives it the form that it would have in perf's file.
static int take_record(void *context, void *data, size_t size)
{
	struct sweeper *s = context;
	struct buf *out = &s->sweep.records;
	uint32_t words[] = { s->swept.pid, s->swept.tid }, raw_size = (uint32_t)size;
	struct perf_event_header head = { PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL,
					  (uint16_t)(ASSIST_RAW_OFFSET + size + sizeof(uint64_t)) };
	if (size > ASSIST_MAX_BYTES)
		return 0;
	buf_append(out, &head, sizeof(head));
	buf_append(out, words, sizeof(words));
	buf_append(out, &s->swept.began, sizeof(s->swept.began));
	buf_append(out, &raw_size, sizeof(raw_size));
	buf_append(out, data, size);
	buf_append(out, &s->swept.cgroup, sizeof(s->swept.cgroup));
	return 0;
}

// Returns whether it left threads for another pass. The kernel stops once a read is satisfied, so
// each takes one thread.
static bool make_pass(struct sweeper *s)
{
	int order = bpf_object__find_map_fd_by_name(s->object, WAITS_ORDER_SECTION);
	bool ordered = bpf_map_update_elem(order, &(uint32_t){ 0 }, &s->order, BPF_ANY) == 0;
	SCOPED(fd_release) int fd = ordered ? bpf_iter_create(bpf_link__fd(s->link)) : -1;
	bool left = false;
	ssize_t size = -1;
	while (fd >= 0 && !s->sweep.more &&
	       ((size = read(fd, &s->swept, sizeof(s->swept))) > 0 || (size && errno == EAGAIN))) {
		ring_buffer__consume(s->ring);
		left |= !s->swept.began;
		s->sweep.more = s->sweep.records.size >= s->sweep.max_bytes;
		s->progress++;
	}
	s->code = size < 0 ? errno : 0;
	return left && !s->code && !s->sweep.more;
}

static void *run(void *context)
{
	struct sweeper *s = context;
	for (int pass = 1;; pass++) {
		s->order.last_pass = pass == PASSES;
		if (!make_pass(s))
			return NULL;
		struct timespec pause = clock_to_timespec(BETWEEN_PASSES);
		nanosleep(&pause, NULL);
	}
}

static bool await(struct sweeper *s)
{
	for (;;) {
		uint64_t progress = s->progress;
		struct timespec deadline = clock_to_timespec(clock_monotonic() + PATIENCE);
		if (pthread_clockjoin_np(s->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
			return true;
		if (s->progress == progress)
			return false;
	}
}

static bool is_stuck(struct sweeper *s)
{
	s->stuck = s->stuck && pthread_tryjoin_np(s->thread, NULL) != 0;
	return s->stuck;
}

bool sweeper_run(struct sweeper *s, struct waits_sweep *sweep, struct error *err)
{
	if (!is_stuck(s)) {
		// What a sweep that was left behind has announced never reached anyone.
		s->order.round += sweep->again || s->sweep.records.size;
		s->order.before = (uint64_t)sweep->before;
		buf_deinit(&s->sweep.records);
		s->sweep = (struct waits_sweep){ .max_bytes = sweep->max_bytes };
		if (!thread_start(&s->thread, "sweeper", run, s, err))
			return false;
		s->stuck = !await(s);
	}
	if (s->stuck)
		return error_set(err, ETIMEDOUT, "the memory of a waiting thread does not answer");
	sweep->records = s->sweep.records;
	sweep->more = s->sweep.more;
	s->sweep.records = (struct buf){ 0 };
	return !s->code || error_set(err, s->code, "go through the threads: %s", strerror(s->code));
}

static void share_threads(struct bpf_object *object, void *threads)
{
	bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "threads"), *(int *)threads);
}

struct sweeper *sweeper_create(const struct assist *assist, int threads, struct error *err)
{
	struct bpf_object *object = assist_load(assist, sweep_image, sweep_image_end - sweep_image,
						share_threads, &threads, err);
	if (!object)
		return NULL;
	struct sweeper *s = mem_zeroed(1, sizeof(*s));
	s->object = object;
	s->link = bpf_program__attach(bpf_object__find_program_by_name(object, "perfsnap_sweep"));
	if (s->link)
		s->ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "swept"),
					   take_record, s, NULL);
	if (s->ring)
		return s;
	error_format(err, errno, "prepare to read waiting threads: %m");
	sweeper_destroy(s);
	return NULL;
}

void sweeper_destroy(struct sweeper *s)
{
	if (!s)
		return;
	if (is_stuck(s)) {
		pthread_detach(s->thread); // It keeps the sweeper for good.
		return;
	}
	ring_buffer__free(s->ring);
	bpf_link__destroy(s->link);
	bpf_object__close(s->object);
	buf_deinit(&s->sweep.records);
	free(s);
}
