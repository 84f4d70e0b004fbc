// What all queries share: their parameters, their limits, and how a failure becomes a status.
#pragma once

#include "profile/view.h"
#include "tools/collector/collector.h"
#include "tools/collector/store/reading.h"
#include "tools/collector/store/sum_list.h"

#define QUERY_MAX_STEPS 10000
#define QUERY_GPU_PARAMETERS "gpu", "gpu_threshold"

struct query {
	struct collector *collector;
	const struct server_request *request;
	struct view view; // From since, until, select, and the parameters about waits and GPUs.
	const char *name; // Of the named snapshots to read instead of the regular ones, or NULL.
	int64_t now; // Wall clock.
	int64_t deadline; // Monotonic.
	size_t held; // Bytes that the answer keeps, which count in every query_check().

	// What the answer can do without. A long range is cheap only if both are set, since only
	// then can it be read from rollups. The selector may be about any label either way.

	// The labels that are wanted besides `process`, with commas between: "" for none, "*" for
	// all but those of tasks and wakers. NULL keeps everything. Unless it is NULL, a wait
	// counts as one only if it began in the range, though its time is counted either way.
	const char *keep;
	// For outlines: times may be rounded down to a multiple of this. 0 keeps them exact. For
	// query_merge(), set view.drop_times and view.drop_series instead.
	int64_t step;
	const struct store_taker *taker; // For query_merge(), or NULL.
	bool summaries; // For outlines: the reader knows of store/summary.h.
};

// Writes the body, which is JSON unless it says otherwise. err->code picks the status: EINVAL 400,
// ENOENT 404, EFBIG and ETIMEDOUT 422, EHOSTUNREACH 502, ECANCELED and EAGAIN 503,
// and any other 500.
typedef bool query_answer(struct query *query, struct server_reply *reply, struct error *err);

// Refuses any parameter that is not in `parameters`, which is NULL-terminated.
void query_serve(void *context, const struct server_request *request, struct server_reply *reply,
		 const char *const *parameters, query_answer *answer);

// Its parts, for handlers that are not queries.
bool query_check_names(const struct server_request *request, const char *const *parameters,
		       struct error *err);
void query_fail(const struct server_request *request, struct server_reply *reply,
		const struct error *err);

// These leave *value alone, or give NULL, when the parameter is absent or empty.
const char *query_text(const struct query *query, const char *name);
bool query_switch(const struct query *query, const char *name, bool *value, struct error *err);
bool query_count(const struct query *query, const char *name, int64_t max, int64_t *value,
		 struct error *err);
bool query_step(const struct query *query, int64_t *value, struct error *err);

// Fails if the query holds more than its share of memory, has run out of time, or is not wanted any
// more. Call it after each bounded piece of work.
bool query_check(const struct query *query, size_t bytes, struct error *err);

static inline int64_t query_until(const struct query *query)
{
	return query->view.until ? query->view.until : INT64_MAX;
}

// The snapshots, merged through the view. NULL means *err is set.
struct profile *query_merge(const struct query *query, struct error *err);

// The same without times, for a flame graph of `max_nodes` that is rooted at the labels to keep.
// Narrower callees may be replaced with the marker frame QUERY_NARROW.
#define QUERY_NARROW STORE_NARROW
struct profile *query_merge_widest(const struct query *query, size_t max_nodes, struct error *err);

// The same with more choices, and with the view as it is. `widest` may be NULL.
struct profile *query_merge_at_most(const struct query *query, struct store_widest *widest,
				    struct error *err);

// Visits profiles that have been through the view's range and selector, and have no stacks. With
// `step` they come in no order, and a gap without a name is the time between two snapshots.
bool query_scan_outlines(const struct query *query, store_profile_visitor *visit, void *context,
			 struct error *err);

static inline void total_add_count(int64_t *total, uint64_t more)
{
	total_add(total, (int64_t)MIN(more, INT64_MAX));
}
