// The inside of a folder, and the calls between the files that make it up.
#pragma once

#include "fold/calls.h"
#include "fold/fold.h"
#include "fold/kernel.h"
#include "fold/labels.h"
#include "fold/waits.h"
#include "perfdata/order.h"
#include "perfdata/reader.h"
#include "process/cgroups.h"
#include "process/scan.h"
#include "profile/message.h"
#include "runtimes/runtimes.h"

#define FOLD_MAX_ADDRESSES 2048 // In each of the kernel's and the user's part of a stack.

struct rate {
	int64_t since, period;
};

// A process as /proc had it, or with no reading, the end of a scan that began at `scan_time`.
struct pending {
	int64_t time, scan_time;
	const process_reading *reading;
};

// What contexts have said.
struct surroundings {
	bool known, fresh; // Fresh: one has come since the last recording.
	int64_t wall_offset, base_period, begin, last_scan;
	int64_t horizon; // To which the agent folded the next recording; or 0.
	int64_t period; // In force; 0 to believe the samples.
	VEC(struct rate) rates;
	VEC(struct pending) pending;
	size_t next_pending;
	struct message_store store; // Of the pending readings.
	struct buf vdso;
};

// What was learned of the latest recording while its records were queued.
struct survey {
	int64_t written; // Unix nanoseconds, or 0.
	int64_t first, last; // Of the records that have times.
	int64_t round_first, round_last, earlier_round_first, earlier_round_last;
	uint64_t samples, lost_samples;
	bool in_parts; // Each CPU's records are in a file of their own.
	bool begun; // Its round.
	struct map inodes; // By the hash of a path; UINT64_MAX where there were several.
	struct map new_images; // By pid: the time of the latest fork or exec.
	struct map deferred; // By cookie: the record with that user stack.
	struct arena deferred_records;
};

struct rehearsal {
	uint64_t questions; // That the parser had been asked at the last look.
	uint64_t loss; // What asking one at a time has lately cost, in samples unwound.
};

struct folder {
	struct fold_options options;
	struct fold_stats stats;

	// Reading.
	struct perf_header header;
	struct order order;
	struct survey survey;
	VEC(struct perf_event) events; // A queued sample's tag is a position here.
	struct intern_index event_index;
	VEC(uint32_t) tags; // For each of the header's events.
	uint32_t sampling_tag; // Of the event that BPF's samples stand for.
	bool holding_back;
	uint64_t damaged_records;
	const uint8_t *first_damaged; // For its position only.

	// The machine that was recorded.
	struct surroundings surroundings;
	struct table table;
	struct modules *modules;
	struct kernel kernel;
	struct cgroups cgroups;
	struct kept_labels labels;
	struct runtimes runtimes;
	struct wait_book waits;
	struct calls *calls; // Or NULL.
	char host[256]; // Its name and kernel release, to tell it from the next recording's.
	bool same_host, can_unwind;
	enum unwind_arch arch;
	int64_t latest; // Of the records folded so far.
	int64_t wall_offset; // INT64_MAX if it is not known.
	uint32_t round;
	// Records from this stretch were lost.
	int64_t doubt_from, doubt_until;
	bool wants_processes;
	unsigned lookups_left; // In /proc, in this round.
	struct rehearsal rehearsal;

	// The profile in the making.
	struct profile *profile;
	uint32_t stamp; // Differs for each.
	VEC(uint32_t) event_rows; // For the first of `events`.
	VEC(uint32_t) latest_samples; // With names_only: each stack's, as a position plus 1; or 0.
	uint32_t truncated_stack; // Or 0, until it is needed.
	bool full;
	struct fold_stats at_last_cut;
	uint64_t escaped_at_last_cut, timeouts_at_last_cut;
	int64_t next_renewal;

	// Room for one sample.
	uint64_t addresses[FOLD_MAX_ADDRESSES], asked[FOLD_MAX_ADDRESSES];
	struct unwind_position positions[FOLD_MAX_ADDRESSES];
	struct resolved resolved[2 * FOLD_MAX_ADDRESSES];
};

// intake.c: queues a reader's records, and folds some of them if the queue grows large.
void intake_read(struct folder *f, struct perf_reader *reader, int64_t horizon);
void intake_note_events(struct folder *f); // Gives the header's events their tags.
void intake_reset(struct folder *f); // Frees the survey.
// Folds the queued records that are older than `before`.
void intake_drain(struct folder *f, int64_t before);

// round.c: works out what machine the latest recording is of, before any of it is folded.
void round_begin(struct folder *f);
int64_t round_wall_offset(const struct folder *f);

// records.c. Each is false if the record is damaged.
bool records_fold(struct folder *f, const struct order_entry *entry);
// For one of BPF's that is not a CPU sample, and came in a context.
bool records_fold_assisted(struct folder *f, const uint8_t *record, int64_t time);

// surroundings.c
bool surroundings_add(struct folder *f, const uint8_t *data, size_t size, struct error *err);
void surroundings_advance(struct folder *f, int64_t time); // Applies what was read up to then.
void surroundings_deinit(struct surroundings *surroundings);

// samples.c
void samples_fold(struct folder *f, const struct perf_sample *sample, uint32_t tag, int64_t time);
void samples_add_events(struct folder *f);
// The parts of samples_fold(). The first says whether the profile takes a sample of this time.
bool samples_admit(struct folder *f, int64_t time);
struct stack_result samples_take_stack(struct folder *f, const struct perf_sample *sample,
				       int64_t time);
// The row of the sample's thread, which may be NULL. Without `named`, its process's name is in
// doubt.
uint32_t samples_thread_row(struct folder *f, const struct perf_sample *sample,
			    struct thread *thread, bool named);

// stacks.c
struct stack_request {
	const struct perf_sample *sample;
	struct thread *thread; // Or NULL.
	int64_t time;
	bool doubtful; // The process may have execed unseen.
};
struct stack_result {
	uint32_t stack;
	bool belies_process; // The stack does not fit its mappings, so its name may be wrong too.
	struct thread *thread; // The sample's, or NULL. Only samples_take_stack() sets it.
};
struct stack_result stacks_fold(struct folder *f, const struct stack_request *request);
struct site *stacks_look_up(struct folder *f, const struct process *process,
			    struct mapping *mapping, uint64_t offset, bool want_rule);
bool stacks_find_symbol(struct runtime_host *host, struct process *process, struct mapping *mapping,
			const char *name, uint64_t *address);

// rehearsal.c: after each record, looks up the addresses of those that come next, if that pays.
void rehearsal_consider(struct folder *f);

// frames.c: the stack of `count` resolved addresses, innermost first.
uint32_t frames_stack(struct folder *f, const struct resolved *resolved, size_t count,
		      bool truncated);
// With names_only: puts a site that reads and unwinds the same, if there is one, in the place of
// this new one. The few that are left stay in the processor's cache.
struct site *frames_share_site(struct sites *sites, uint64_t offset, struct site *site);
uint32_t frames_marker(struct folder *f, uint32_t parent, const char *name);

static inline int64_t folder_unix_time(const struct folder *f, int64_t time)
{
	return f->wall_offset == INT64_MAX ? INT64_MAX : time + f->wall_offset;
}
