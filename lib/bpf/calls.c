#include "bpf/calls.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/clock.h"

#define TRACE_UPROBE_MULTI 48 // An enum bpf_attach_type that is newer than libbpf 1.1.
#define KERNELS_ENOTSUPP 524 // An instruction that cannot be probed.
#define MAX_REFUSALS 16 // Of instructions, in one call.

ASSIST_EMBED(calls);

// What BPF_LINK_CREATE takes for that type.
struct multi_link {
	uint32_t program, target, attach_type, flags;
	uint64_t path, offsets, counters, cookies;
	uint32_t count, probe_flags, pid, padding;
};

struct calls_program {
	struct calls_settings settings;
	pid_t pid;
	bool multi;
	struct bpf_object *object;
	struct bpf_program *probe;
	int flusher, functions, probes;
	size_t singles;
	struct ring_buffer *news;
	void (*visit)(void *context, uint64_t cookie);
	void *context;
};

static int create_multi_link(struct multi_link link)
{
	link.attach_type = TRACE_UPROBE_MULTI;
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof(link));
}

// A kernel that has such links gets as far as to refuse the folder. Until Linux 6.10 their pid
// chose one thread, and not its process; the same change began to refuse a negative one.
static bool has_multi_links(bool by_process)
{
	const struct bpf_insn code[] = { { BPF_ALU64 | BPF_MOV | BPF_K }, { BPF_JMP | BPF_EXIT } };
	struct bpf_prog_load_opts options = { sizeof(options),
					      .expected_attach_type = TRACE_UPROBE_MULTI };
	SCOPED(fd_release)
	int program =
		bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "", code, ARRAY_SIZE(code), &options);
	uint64_t offset = 0;
	struct multi_link link = { (uint32_t)program, .path = (uintptr_t) "/",
				   .offsets = (uintptr_t)&offset, .count = 1 };
	if (program < 0 || create_multi_link(link) >= 0 || errno != EBADF)
		return false;
	link.pid = UINT32_MAX;
	return !by_process || (create_multi_link(link) < 0 && errno == EINVAL);
}

static void prepare(struct bpf_object *object, void *context)
{
	struct calls_program *program = context;
	bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.calls"),
				   &program->settings, sizeof(program->settings));
	program->probe = bpf_object__find_program_by_name(object, "perfsnap_call");
	if (program->multi)
		bpf_program__set_expected_attach_type(program->probe, TRACE_UPROBE_MULTI);
}

static int take_target(void *context, void *data, size_t size)
{
	const struct calls_program *program = context;
	uint64_t cookie = 0;
	memcpy(&cookie, data, MIN(size, sizeof(cookie)));
	program->visit(program->context, cookie);
	return 0;
}

struct calls_program *calls_program_create(const struct assist *assist, int64_t stacks_per_second,
					   pid_t pid, struct error *err)
{
	SCOPED(mem_release) struct calls_program *program = mem_zeroed(1, sizeof(*program));
	*program =
		(struct calls_program){ { SECOND / stacks_per_second }, pid, has_multi_links(pid) };
	struct bpf_object *object = program->object = assist_load(
		assist, calls_image, calls_image_end - calls_image, prepare, program, err);
	if (!object)
		return NULL;
	program->flusher =
		bpf_program__fd(bpf_object__find_program_by_name(object, "perfsnap_flush"));
	program->functions = bpf_object__find_map_fd_by_name(object, "call_functions");
	program->probes = bpf_object__find_map_fd_by_name(object, "call_probes");
	program->news = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "call_news"),
					 take_target, program, NULL);
	if (!program->news) {
		error_format(err, errno, "map BPF's ring buffer: %m");
		bpf_object__close(object);
		return NULL;
	}
	struct calls_program *made = program;
	program = NULL;
	return made;
}

void calls_program_destroy(struct calls_program *program)
{
	if (!program)
		return;
	ring_buffer__free(program->news);
	bpf_object__close(program->object);
	free(program);
}

bool calls_set_function(struct calls_program *program, uint32_t id,
			const struct calls_function *function)
{
	return bpf_map_update_elem(program->functions, &id, function, BPF_ANY) == 0;
}

bool calls_set_probe(struct calls_program *program, uint64_t cookie,
		     const struct calls_probe *probe)
{
	return (probe ? bpf_map_update_elem(program->probes, &cookie, probe, BPF_ANY)
		      : bpf_map_delete_elem(program->probes, &cookie)) == 0;
}

bool calls_links_many(const struct calls_program *program)
{
	return program->multi;
}

size_t calls_room(const struct calls_program *program)
{
	return program->multi ? SIZE_MAX : CALLS_MAX_SINGLE_PROBES - program->singles;
}

// This and the next return an errno value.
static int link_many(const struct calls_program *program, const char *path,
		     const struct uprobe *probes, size_t count, struct uprobe_links *links)
{
	SCOPED(mem_release) uint64_t *words = mem_resize(NULL, 2 * count, sizeof(*words));
	for (size_t i = 0; i < count; i++) {
		words[i] = probes[i].offset;
		words[count + i] = probes[i].cookie;
	}
	int fd = create_multi_link((struct multi_link){
		(uint32_t)bpf_program__fd(program->probe), .path = (uintptr_t)path,
		.offsets = (uintptr_t)words, .cookies = (uintptr_t)(words + count),
		.count = (uint32_t)count, .pid = (uint32_t)program->pid });
	if (fd < 0)
		return errno;
	vec_push(&links->fds, fd);
	return 0;
}

// With no function's name, libbpf does not read the file.
static int link_one(struct calls_program *program, const char *path, struct uprobe probe,
		    struct uprobe_links *links)
{
	if (!calls_room(program))
		return ENOSPC;
	struct bpf_uprobe_opts options = { sizeof(options), .bpf_cookie = probe.cookie };
	struct bpf_link *link = bpf_program__attach_uprobe_opts(
		program->probe, program->pid ? program->pid : -1, path, probe.offset, &options);
	if (!link)
		return errno;
	program->singles++;
	vec_push(&links->singles, link);
	return 0;
}

size_t calls_attach(struct calls_program *program, int file, const struct uprobe *probes,
		    size_t count, struct uprobe_links *links, struct error *err)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	size_t attached = 0, refusals = 0;
	// One instruction that the kernel refuses fails a whole link, so that is halved.
	for (size_t at = 0, step = count; at < count && refusals < MAX_REFUSALS;) {
		step = program->multi ? MIN(step, count - at) : 1;
		int code = program->multi ? link_many(program, path, probes + at, step, links)
					  : link_one(program, path, probes[at], links);
		bool refused = code == KERNELS_ENOTSUPP || code == EOPNOTSUPP || code == ENOEXEC;
		if (refused && step > 1) {
			step /= 2;
			continue;
		}
		if (code)
			error_format(err, code, "attach a uprobe: %s",
				     refused ? "the kernel cannot step over its instruction"
				     : code == ENOSPC ? "this kernel takes too long over more"
						      : strerror(code));
		if (code && !refused)
			break;
		attached += code ? 0 : step;
		refusals += refused;
		at += step;
		step = refused ? count : step;
	}
	return attached;
}

void calls_detach(struct calls_program *program, struct uprobe_links *links)
{
	vec_each(fd, &links->fds)
		close(*fd);
	vec_each(link, &links->singles)
		bpf_link__destroy(*link);
	program->singles -= links->singles.count;
	vec_free(&links->fds);
	vec_free(&links->singles);
}

int calls_targets_fd(const struct calls_program *program)
{
	return ring_buffer__epoll_fd(program->news);
}

void calls_take_targets(struct calls_program *program,
			void (*visit)(void *context, uint64_t cookie), void *context)
{
	program->visit = visit;
	program->context = context;
	ring_buffer__consume(program->news);
}

bool calls_flush(const struct calls_program *program, uint64_t round)
{
	struct bpf_test_run_opts run = { sizeof(run), .ctx_in = &round,
					 .ctx_size_in = sizeof(round) };
	return bpf_prog_test_run_opts(program->flusher, &run) == 0 && run.retval;
}
