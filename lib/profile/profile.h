// The in-memory profile. Every input becomes one, and every output is written from one.
// proto/snapshot.proto says what each field means.
//
// Tables are read directly, and grown only through the functions here, which intern: equal rows get
// one id. Id 0 of each interned table means "none". Strings are always valid UTF-8 with no control
// characters. A profile belongs to one thread at a time.
#pragma once

#include "base/buf.h"
#include "base/intern.h"
#include "base/map.h"

#define PROFILE_ID_BYTES 16
#define PROFILE_MAX_STRING 4096 // Bytes. Longer strings are cut.
#define PROFILE_MAX_DEPTH 4096 // Frames in a stack. Producers cut, and readers refuse, deeper ones.
#define PROFILE_MAX_LABELS 128 // In one set. Further keys are dropped.
#define PROFILE_MAX_EVENTS 1024 // Producers and readers refuse more.

// An attribute: a duration within which like samples were added up, so that times are no finer.
#define PROFILE_TIME_STEP "time_step"

enum profile_kind { PROFILE_REGULAR, PROFILE_COPY, PROFILE_MERGED };

enum frame_kind { FRAME_NATIVE, FRAME_KERNEL, FRAME_MARKER, FRAME_JIT, FRAME_PYTHON, FRAME_JAVA };

enum frame_flag {
	FRAME_INLINED = 1, // Into the frame before it.
	FRAME_FILE_OFFSET = 2, // The file could not be read, so the address is an offset in it.
};

#define FRAME_DISCRIMINATOR_SHIFT 8 // The flags from this bit up are DWARF's discriminator.

struct profile_label {
	uint32_t key, value;
};

struct profile_module {
	uint32_t path, build_id;
};

struct profile_function {
	uint32_t name, system_name, file, start_line;
};

struct profile_frame {
	uint64_t address;
	uint32_t module, function, line;
	uint32_t entry_distance;
	uint32_t kind; // enum frame_kind
	uint32_t flags; // enum frame_flag
};

// The innermost frame, and the stack of its callers. A parent's id is less than its child's.
struct profile_stack {
	uint32_t parent, frame;
};

struct profile_process {
	int32_t pid, parent_pid;
	uint32_t name, labels, ancestors;
};

struct profile_thread {
	uint32_t process;
	int32_t tid;
	uint32_t name;
};

struct profile_event {
	uint32_t name, unit;
	int64_t period;
};

struct profile_sample {
	int64_t time; // Unix nanoseconds.
	int64_t weight; // In the event's unit, for all `count` samples together.
	uint64_t count;
	uint32_t event; // Position in events, from 0.
	uint32_t thread, stack, labels;
};

struct profile_point {
	int64_t time;
	double value;
};

struct profile_series {
	uint32_t name, unit, labels;
	bool cumulative;
	VEC(struct profile_point) points;
};

struct profile_span {
	uint32_t name, labels;
	int64_t start, end;
};

struct profile_loss {
	uint32_t name;
	uint64_t count;
};

typedef VEC(struct profile_span) profile_span_list;

struct profile {
	uint8_t id[PROFILE_ID_BYTES];
	enum profile_kind kind;
	int64_t start, end; // Unix nanoseconds, half open. Both are 0 where the input has no times.
	uint32_t labels, attributes, name, reason;

	struct strtab strings, label_sets;
	VEC(struct profile_module) modules;
	VEC(struct profile_function) functions;
	VEC(struct profile_frame) frames;
	VEC(struct profile_stack) stacks;
	VEC(struct profile_process) processes;
	VEC(struct profile_thread) threads;

	VEC(struct profile_event) events;
	VEC(struct profile_sample) samples; // In any order. Push to it directly, as to the spans.
	VEC(struct profile_series) series;
	profile_span_list spans, gaps;
	VEC(struct profile_loss) losses;
	VEC(uint32_t) notices;

	struct {
		struct intern_index modules, functions, frames, processes, threads;
		struct map stacks, series, losses, notices;
	} index;
};

// Empty, regular, and with a fresh random id.
NEVER_NULL struct profile *profile_create(void);
void profile_destroy(struct profile *profile); // Accepts NULL.
size_t profile_bytes(const struct profile *profile); // Of memory.

static inline void profile_release(struct profile **profile)
{
	profile_destroy(*profile);
}

uint32_t profile_string(struct profile *profile, const char *text); // NULL is as "".
uint32_t profile_string_sized(struct profile *profile, const char *text, size_t size);

static inline const char *profile_text(const struct profile *profile, uint32_t string)
{
	return strtab_text(&profile->strings, string);
}

// Where a key repeats, the last wins. A label with an empty value is left out.
uint32_t profile_label_set(struct profile *profile, const struct profile_label *labels,
			   size_t count);
// The set with one more label, or another value for it.
uint32_t profile_label_with(struct profile *profile, uint32_t set, const char *key,
			    const char *value);
// A set's labels, ordered by the text of their keys. They last as long as the profile.
const struct profile_label *profile_labels(const struct profile *profile, uint32_t set,
					   size_t *count);
// NULL when the set lacks the key.
const char *profile_label_value(const struct profile *profile, uint32_t set, const char *key);

uint32_t profile_module(struct profile *profile, struct profile_module module);
uint32_t profile_function(struct profile *profile, struct profile_function function);
uint32_t profile_frame(struct profile *profile, struct profile_frame frame);
// A frame with nothing but a name.
uint32_t profile_named_frame(struct profile *profile, const char *name, enum frame_kind kind);
uint32_t profile_stack(struct profile *profile, uint32_t parent, uint32_t frame);
uint32_t profile_process(struct profile *profile, struct profile_process process);
uint32_t profile_thread(struct profile *profile, struct profile_thread thread);

// Finds an event by name and unit, or adds it with this period.
uint32_t profile_event(struct profile *profile, const char *name, const char *unit, int64_t period);
// Finds a series by name and labels, or adds it. The pointer lasts until another is added.
NEVER_NULL struct profile_series *profile_series(struct profile *profile, const char *name,
						 const char *unit, uint32_t labels,
						 bool cumulative);
// Adds to a count of what is missing. docs/snapshot-format.md lists the names.
void profile_add_loss(struct profile *profile, const char *name, uint64_t count);
void profile_add_notice(struct profile *profile, const char *text); // Once for each text.

// Appends a frame as people read it: its function, or else "libfoo.so+0x1a20", or else the module
// in brackets. It has no "_[k]", and may hold any printable character.
void profile_append_frame_name(const struct profile *profile, uint32_t frame, struct buf *out);
