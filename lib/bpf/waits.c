#include "bpf/waits.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/vec.h"
#include "bpf/sweeper.h"
#include "bpf/waits_shared.h"

// What each lane of each CPU may write in a second is the largest of these, if the ring has room.
#define LANE_BYTES (200 * (int64_t)KIB)
#define LANE_BYTES_OF_ALL_CPUS (1600 * (int64_t)KIB)
#define LANE_BYTES_PER_SAMPLE (2 * (int64_t)KIB)

#define MAX_GRACE_BYTES (512 * (int64_t)KIB)
#define MAX_FOLLOW_EVERY (50 * MILLISECOND)

ASSIST_EMBED(waits);

struct waits {
	const struct assist *assist;
	struct bpf_object *object;
	VEC(void *) bells; // Their rings. The map holds the events.
	VEC(struct bpf_link *) links;
	struct bpf_link *enrol; // The last of those.
	struct sweeper *sweeper; // NULL until it is needed.
};

static size_t bell_bytes(void)
{
	return 2 * (size_t)getpagesize();
}

// All lanes together take a second to fill a ring, and perf empties it when it is half full.
static void prepare(struct bpf_object *object, void *context)
{
	const struct waits_config *config = context;
	int64_t cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	int64_t rate = MAX(MAX(LANE_BYTES, LANE_BYTES_OF_ALL_CPUS / cpus),
			   LANE_BYTES_PER_SAMPLE * SECOND / config->period);
	int64_t byte_time = SECOND / MIN(rate, config->ring_bytes / WAITS_LANES);
	struct waits_settings settings = {
		.period = (uint64_t)config->period,
		.follow_every = (uint64_t)MIN(10 * config->period, MAX_FOLLOW_EVERY),
		.byte_time = (uint64_t)byte_time,
		.grace = (uint64_t)(MIN(config->ring_bytes / 16, MAX_GRACE_BYTES) * byte_time),
	};
	bpf_map__set_initial_value(bpf_object__find_map_by_name(object, WAITS_SETTINGS_SECTION),
				   &settings, sizeof(settings));
	bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "pids"),
				 (uint32_t)MAX(config->max_pids, 1));
}

// Nobody reads them. A ring that is mapped read-only is overwritten, and so never full.
static bool hang_bells(struct waits *waits, struct error *err)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_BPF_OUTPUT,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_RAW,
					.wakeup_events = 1 };
	int map = bpf_object__find_map_fd_by_name(waits->object, "bells");
	for (int cpu = 0, cpus = libbpf_num_possible_cpus(); cpu < cpus; cpu++) {
		SCOPED(fd_release)
		int fd =
			(int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
		if (fd < 0 && errno == ENODEV) // It is offline.
			continue;
		void *ring = fd < 0 ? MAP_FAILED
				    : mmap(NULL, bell_bytes(), PROT_READ, MAP_SHARED, fd, 0);
		if (ring != MAP_FAILED)
			vec_push(&waits->bells, ring);
		if (ring == MAP_FAILED || bpf_map_update_elem(map, &cpu, &fd, BPF_ANY) < 0)
			return error_set(err, errno, "open an event for BPF on CPU %d: %m", cpu);
	}
	return true;
}

static struct bpf_link *attach(struct waits *waits, const char *name, struct error *err)
{
	struct bpf_program *program = bpf_object__find_program_by_name(waits->object, name);
	struct bpf_link *link = bpf_program__attach(program);
	if (link)
		vec_push(&waits->links, link);
	else
		error_format(err, errno, "attach BPF to %s: %m",
			     bpf_program__section_name(program));
	return link;
}

static bool start(struct waits *waits, struct error *err)
{
	static const char *const programs[] = { "perfsnap_resumed", "perfsnap_waking",
						"perfsnap_switch", "perfsnap_fork",
						"perfsnap_enrol" };
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		if (!(waits->enrol = attach(waits, programs[i], err)))
			return false;
	return true;
}

bool waits_choose(struct waits *waits, const pid_t *pids, size_t count, struct error *err)
{
	int map = bpf_object__find_map_fd_by_name(waits->object, "pids");
	for (pid_t old; bpf_map_get_next_key(map, NULL, &old) == 0;) // Pids are used again.
		if (bpf_map_delete_elem(map, &old) < 0)
			return error_set(err, errno, "forget process %d: %m", old);
	for (size_t i = 0; i < (pids ? count : 1); i++) {
		pid_t pid = pids ? pids[i] : WAITS_EVERYONE;
		if (bpf_map_update_elem(map, &pid, &(uint32_t){ 1 }, BPF_ANY) < 0)
			return error_set(err, errno, "choose process %d: %m", pid);
	}
	SCOPED(fd_release) int fd = bpf_iter_create(bpf_link__fd(waits->enrol));
	ssize_t size = -1;
	while (fd >= 0 && (size = read(fd, &(char){ 0 }, 1)) < 0 && errno == EAGAIN)
		continue;
	return size == 0 || error_set(err, errno, "go through the threads: %m");
}

struct waits *waits_create(const struct assist *assist, const struct waits_config *config,
			   struct error *err)
{
	struct waits *waits = mem_zeroed(1, sizeof(*waits));
	waits->object = assist_load(assist, waits_image, waits_image_end - waits_image, prepare,
				    (void *)config, err);
	waits->assist = assist;
	if (!waits->object) // The sampler has loaded, so BPF as such is there.
		error_format(
			err, err->code,
			"the kernel refused the BPF programs for waits (%s): they need Linux 5.18",
			strerror(err->code));
	else if (hang_bells(waits, err) && start(waits, err))
		return waits;
	waits_destroy(waits);
	return NULL;
}

void waits_destroy(struct waits *waits)
{
	if (!waits)
		return;
	vec_each(link, &waits->links)
		bpf_link__destroy(*link);
	vec_free(&waits->links);
	sweeper_destroy(waits->sweeper);
	bpf_object__close(waits->object);
	vec_each(ring, &waits->bells)
		munmap(*ring, bell_bytes());
	vec_free(&waits->bells);
	free(waits);
}

bool waits_sweep(struct waits *waits, struct waits_sweep *sweep, struct error *err)
{
	if (!waits->sweeper)
		waits->sweeper = sweeper_create(
			waits->assist, bpf_object__find_map_fd_by_name(waits->object, "threads"),
			err);
	return waits->sweeper && sweeper_run(waits->sweeper, sweep, err);
}
