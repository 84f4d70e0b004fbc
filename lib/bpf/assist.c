#include "bpf/assist.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/vec.h"
#include "bpf/load.h"
#include "host/perf_events.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU // Its inode, which the kernel fixes.

ASSIST_EMBED(sampler);

// An event of ours through which the program writes into perf's ring of one CPU.
struct output {
	uint32_t cpu;
	int fd;
};

struct assist {
	struct settings settings;
	struct bpf_object *object;
	int program, output_map;
	VEC(struct output) outputs; // The first `joined` have a ring.
	size_t joined;
	bool attached; // To some event of the latest perf.
};

static uint32_t own_pid_namespace(void)
{
	struct stat status;
	bool nested =
		stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != FIRST_PID_NAMESPACE;
	return nested ? (uint32_t)status.st_ino : 0;
}

struct assist *assist_create(int64_t stack_bytes, struct error *err)
{
	struct settings settings = { (uint32_t)stack_bytes, own_pid_namespace() };
	struct bpf_object *object =
		load_open(sampler_image, sampler_image_end - sampler_image, &settings, NULL, err);
	if (!object || !load_finish(object, err))
		return NULL;
	struct assist *assist = mem_zeroed(1, sizeof(*assist));
	*assist = (struct assist){ settings, object,
				   bpf_program__fd(bpf_object__find_program_by_name(
					   object, "perfsnap_sample")),
				   bpf_object__find_map_fd_by_name(object, "outputs") };
	return assist;
}

static void detach(struct assist *assist)
{
	vec_each(output, &assist->outputs) {
		bpf_map_delete_elem(assist->output_map, &output->cpu);
		close(output->fd);
	}
	vec_free(&assist->outputs);
	assist->joined = 0;
	assist->attached = false;
}

void assist_destroy(struct assist *assist)
{
	if (!assist)
		return;
	detach(assist);
	bpf_object__close(assist->object);
	free(assist);
}

int assist_map(const struct assist *assist, const char *name)
{
	return MAX(bpf_object__find_map_fd_by_name(assist->object, name), -1);
}

struct bpf_object *assist_load(const struct assist *assist, const void *image, size_t size,
			       void (*prepare)(struct bpf_object *object, void *context),
			       void *context, struct error *err)
{
	struct bpf_object *object = load_open(image, size, &assist->settings, assist->object, err);
	if (object && prepare)
		prepare(object, context);
	return object && load_finish(object, err) ? object : NULL;
}

static bool open_outputs(struct assist *assist, struct error *err)
{
	// Without sample_id_all, so that a LOST record of ours is not taken to have perf's trailer.
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type =
			PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW | PERF_SAMPLE_CGROUP,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
	for (int cpu = 0, cpus = libbpf_num_possible_cpus(); cpu < cpus; cpu++) {
		int fd =
			(int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
		if (fd >= 0)
			vec_push(&assist->outputs, (struct output){ (uint32_t)cpu, fd });
		else if (errno != ENODEV) // It is offline.
			return error_set(err, errno, "open an event for BPF on CPU %d: %m", cpu);
	}
	return true;
}

// Nothing tells the CPU of one of perf's events, except that the kernel refuses every other.
static int join_ring(void *context, int event)
{
	struct assist *assist = context;
	for (size_t i = assist->joined; i < assist->outputs.count; i++) {
		struct output output = assist->outputs.items[i];
		if (ioctl(output.fd, PERF_EVENT_IOC_SET_OUTPUT, event) < 0)
			continue;
		assist->outputs.items[i] = assist->outputs.items[assist->joined];
		assist->outputs.items[assist->joined++] = output;
		return -bpf_map_update_elem(assist->output_map, &output.cpu, &output.fd, BPF_ANY);
	}
	return 0;
}

// Tracepoints, and some precise events, take no program of this kind. They keep perf's samples.
static int set_program(void *context, int event)
{
	struct assist *assist = context;
	if (ioctl(event, PERF_EVENT_IOC_SET_BPF, assist->program) < 0)
		return assist->attached && (errno == EINVAL || errno == EPROTO) ? 0 : errno;
	assist->attached = true; // The clock's events come first.
	return 0;
}

bool assist_attach(struct assist *assist, pid_t perf, struct error *err)
{
	detach(assist);
	if (open_outputs(assist, err) &&
	    perf_events_each(perf, "write into perf's rings", join_ring, assist, err) &&
	    (assist->joined ||
	     error_set(err, EINVAL, "the kernel lets BPF into no ring of perf's")) &&
	    perf_events_each(perf, "put BPF on perf's events", set_program, assist, err))
		return true;
	detach(assist);
	return false;
}
