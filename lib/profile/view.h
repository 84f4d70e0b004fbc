// Merges profiles through a filter: the VIEW flags.
#pragma once

#include "profile/copier.h"
#include "profile/selector.h"

#define VIEW_GPU_THRESHOLD 10 // Percent.
// Past this many events, a profile of which a selector keeps no sample adds none. So a query can
// leave out a sender that has filled the table.
#define VIEW_FEW_EVENTS 64

enum view_gpu { VIEW_GPU_ANY, VIEW_GPU_IDLE, VIEW_GPU_BUSY };

// All zeros keeps everything. The pointers are borrowed.
struct view {
	int64_t since, until; // Unix nanoseconds, half open; 0 is no bound.
	const struct selector *selector;
	bool drop_times; // Samples that differ only in time become one, at the profile's start.
	bool drop_series;
	const char *event; // Keep only the samples of events with this name.
	bool no_inline; // Take inlined frames out of the stacks.
	// docs/waiting.md has these two.
	int64_t min_wait;
	const char *while_waiting_in; // Only merge_conclude() does its work.
	// docs/gpu-idle.md has these two.
	enum view_gpu gpu;
	double gpu_threshold; // 0 for the usual.
};

// Takes the value of min_wait or while_waiting_in as it was typed; NULL leaves the view alone.
bool view_set_min_wait(struct view *view, const char *text, struct error *err);
bool view_set_while_waiting_in(struct view *view, const char *text, struct error *err);

bool view_set_gpu(struct view *view, const char *text, struct error *err); // Likewise.
bool view_set_gpu_threshold(struct view *view, const char *text, struct error *err);
// Fails for a threshold alone. `gpu` is how the user spells the other setting.
bool view_check_gpu(const struct view *view, const char *gpu, struct error *err);

static inline double view_gpu_threshold(const struct view *view)
{
	return view->gpu_threshold > 0 ? view->gpu_threshold : VIEW_GPU_THRESHOLD;
}

// Whether it must see processes that its selector leaves out.
static inline bool view_looks_at_jobs(const struct view *view)
{
	return view->while_waiting_in || view->gpu;
}

static inline bool view_asks_of_waits(const struct view *view)
{
	return view->min_wait || view->while_waiting_in;
}

// Whether it does more than an agent does in cutting out a window.
static inline bool view_needs_times(const struct view *view)
{
	return view_asks_of_waits(view) || view->gpu;
}

// Whether it can judge a wait only by all of its pieces, and so not one profile at a time.
bool view_needs_whole_waits(const struct view *view);

// What a reader of the result most likely wants as output_options.usual_event, or NULL.
const char *view_usual_event(const struct view *view);

// The part of its selector that can be applied beforehand if it looks at jobs, as text that the
// caller frees; or NULL for all.
char *view_wide_selector(const struct view *view);

struct merge;

NEVER_NULL struct merge *merge_create(const struct view *view);
void merge_destroy(struct merge *merge); // Accepts NULL.

// Copies what the view keeps of `from`, and only the rows that this needs. Series, spans and gaps
// are cut to the range. The profile's own labels move onto its processes, series, spans and gaps,
// so that they still select and group after the merge. Samples within its spans gain the label
// `span`: see span_labels.h. Waits are cut at the ends of the range and of spans, and their pieces
// are joined. Where profiles give one event different
// periods, the result has the shortest. Fails past PROFILE_MAX_EVENTS, or with EINVAL for a regular
// expression that takes too many steps; the merge is then good only for merge_destroy().
bool merge_add(struct merge *merge, const struct profile *from, struct error *err);

// A sample that the view keeps, with the ids of the result but its own `stack`.
struct merge_taken {
	struct profile_sample sample;
	// It stands for all of these, of which only the time, size and stack count. If the source
	// is `summed`, or it is a wait, there is just one.
	const struct profile_sample *run;
	size_t run_count;
	int64_t period; // That its event has in the source.
	bool is_wait, goes_on; // The second: it is not the start of its wait, so it is no new one.
};

typedef void merge_taker(void *context, const struct merge_taken *taken);

// For a profile whose stacks are kept elsewhere. With all zeros, `stack` is passed on as it is.
struct merge_link {
	struct copier *code; // Its `from` has the stacks, and its `to` is merge_target().
	// Without `code`: gets the samples instead of the result. Waits are then not joined, so the
	// view must not need their lengths or wakers.
	merge_taker *take;
	void *context;
	// With `take`: NULL, or a NULL-terminated list of the labels that samples keep besides
	// `process`. It may have COPIER_MOST_LABELS.
	const char *const *keep;
	// The samples are sums of what was taken before: they have `span`, and waits have no
	// length.
	bool summed;
};

extern const char *const merge_task_keys[], *const merge_waker_keys[]; // NULL-terminated.

bool merge_add_linked(struct merge *merge, const struct profile *from,
		      const struct merge_link *link, struct error *err);

// The result so far, for a taker or a copier to add to. merge_take() replaces it.
NEVER_NULL struct profile *merge_target(struct merge *merge);

// The result so far, but for the waits that are in pieces.
const struct profile *merge_peek(const struct merge *merge);
size_t merge_bytes(const struct merge *merge); // Of memory, with those.

// Whether later profiles could tell more of a wait, even from beyond the range.
bool merge_has_open_waits(struct merge *merge);

// Ends the merge and frees it. The caller owns the result, whose kind is PROFILE_MERGED.
NEVER_NULL struct profile *merge_finish(struct merge *merge);

// The same, but the merge goes on, empty. It keeps what it has learned of GPUs.
NEVER_NULL struct profile *merge_take(struct merge *merge);

// As merge_finish(), for a view that a user gave, which can still fail: see meanwhile.h and
// gpu_join.h. It frees the merge either way. NULL means *err is set.
struct profile *merge_conclude(struct merge *merge, struct error *err);

// A merge of one profile.
struct profile *view_apply(const struct view *view, const struct profile *from, struct error *err);
