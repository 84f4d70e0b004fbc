// The processes whose generated code has been sampled, each with its files and their readers.
#pragma once

#include "runtimes/jit/holds.h"
#include "runtimes/jit/notes.h"
#include "runtimes/jit/reader.h"

#define SUBJECTS_MAX 1024

struct subject {
	// What tells it from the next program with its pid.
	int64_t since, first_mapped;
	int64_t born; // Its fork or exec, on the recording's clock; 0 if that was not seen.

	struct author author;
	struct reader readers[JIT_FORMATS];
	struct paged_file memory; // For the code that a map describes.
	enum jit_problem remedy; // For having no file: it depends on the runtime.
	uint64_t streams; // See unflushed.h; or 0.
	bool streams_asked;
	bool named; // Some frame has been.
	bool out_of_reach; // In this round, so that what was read before may be out of date.
	uint32_t round, searches;
	int64_t sampled; // The time of its latest sample.
	struct noted noted;
};

struct subjects {
	struct runtime_host *host;
	struct holds *holds; // Borrowed, or NULL.
	struct opener *own_opener;
	struct reading reading;
	struct map by_pid;
	size_t budget;
	uint32_t round;
};

// `scout` may be NULL.
void subjects_init(struct subjects *subjects, struct runtime_host *host, void *scout);
void subjects_deinit(struct subjects *subjects);
size_t subjects_bytes(const struct subjects *subjects);
void subjects_begin_round(struct subjects *subjects);

// The sample's process, whose files have been looked at in this round. It lasts until the next
// call.
NEVER_NULL struct subject *subjects_find(struct subjects *subjects,
					 const struct runtime_sample *sample);
