// Our BPF program on the events of a running perf. It replaces each of perf's samples with a record
// of just what is needed, which it writes into perf's own rings. See docs/bpf.md.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define ASSIST_FALLBACK                                                                         \
	"going on without BPF: deep stacks are cut, and there are no Python frames or off-CPU " \
	"time"

struct assist;
struct bpf_object;

// Loads the program. `stack_bytes` is how much to copy of a stack whose end cannot be found. NULL
// means that *err says why BPF cannot be used here.
struct assist *assist_create(int64_t stack_bytes, struct error *err);
void assist_destroy(struct assist *assist); // Accepts NULL.

// Joins a perf that is recording, in place of any earlier one. After a failure, perf still takes
// its own samples. For one thread at a time.
bool assist_attach(struct assist *assist, pid_t perf, struct error *err);

// The descriptor of one of the program's maps, or -1. It is borrowed. For any thread.
int assist_map(const struct assist *assist, const char *name);

// Loads further programs that are built on bpf/capture.bpf.h. They get the same settings, and share
// every map that has the same name. `prepare` may be NULL, and is called just before the load. The
// image is borrowed for good; the caller closes the result. For any thread.
struct bpf_object *assist_load(const struct assist *assist, const void *image, size_t size,
			       void (*prepare)(struct bpf_object *object, void *context),
			       void *context, struct error *err);

// Defines NAME_image and NAME_image_end around the object that lib/bpf/NAME.bpf.c compiles to.
#define ASSIST_EMBED(name)                                                                         \
	__asm__(".section .rodata\n.balign 8\n" #name "_image:\n"                                  \
		".incbin \"" BPF_OBJECTS "/" #name ".bpf.o\"\n" #name "_image_end:\n.previous\n"); \
	extern const char name##_image[], name##_image_end[]
