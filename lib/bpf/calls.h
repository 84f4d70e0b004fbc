// The program that counts calls, and its uprobes. For one thread at a time. Attaching and detaching
// wait for the kernel, and for the probed file's mount.
#pragma once

#include "base/vec.h"
#include "bpf/assist.h"
#include "bpf/calls_maps.h"

// Before Linux 6.6 each probe is an event of its own, and each is slow to close.
#define CALLS_MAX_SINGLE_PROBES 512

struct calls_program;

struct uprobe {
	uint64_t offset, cookie; // In the file; and see bpf/calls_maps.h.
};

// Probes that are attached and detached together. All zeros is none.
struct uprobe_links {
	VEC(int) fds;
	VEC(struct bpf_link *) singles;
};

// Only `pid` is probed, unless that is 0. NULL means *err is set.
struct calls_program *calls_program_create(const struct assist *assist, int64_t stacks_per_second,
					   pid_t pid, struct error *err);
void calls_program_destroy(struct calls_program *program); // Accepts NULL.

bool calls_set_function(struct calls_program *program, uint32_t id,
			const struct calls_function *function);
// Says what the probe with a cookie is for. NULL disarms it.
bool calls_set_probe(struct calls_program *program, uint64_t cookie,
		     const struct calls_probe *probe);

// Whether one link holds any number of probes.
bool calls_links_many(const struct calls_program *program);
// How many more probes may be attached.
size_t calls_room(const struct calls_program *program);
// Returns how many were attached, in their order. *err is set if that is not all. `file` is
// borrowed, and may be an O_PATH descriptor.
size_t calls_attach(struct calls_program *program, int file, const struct uprobe *probes,
		    size_t count, struct uprobe_links *links, struct error *err);
void calls_detach(struct calls_program *program, struct uprobe_links *links);

// Readable when a tail call has gone to a new place, which calls_take_targets() gives as a cookie.
int calls_targets_fd(const struct calls_program *program);
void calls_take_targets(struct calls_program *program,
			void (*visit)(void *context, uint64_t cookie), void *context);

// Writes counts into perf's ring, each tally's once in a round. Returns whether to call it again
// for this round, after a pause. It does not block, and any one thread may call it.
bool calls_flush(const struct calls_program *program, uint64_t round);
