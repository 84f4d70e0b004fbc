#include "tools/collector/store/row.h"

#include <xxhash.h>

#include "base/text.h"
#include "profile/waiting.h"

#define LATEST_TIME (INT64_C(1) << 62) // As in a snapshot.

// The range is widened to all that lies outside the window, so that a query by time still finds it.
static void cover(struct store_entry *entry, int64_t start, int64_t end)
{
	entry->start = MIN(entry->start, start);
	entry->end = MAX(entry->end, MAX(MIN(start, LATEST_TIME) + 1, MIN(end, LATEST_TIME)));
}

static void measure(const struct profile *snapshot, struct store_entry *entry)
{
	uint64_t samples = 0;
	uint32_t waits = wait_event(snapshot), timed = wait_timed_event(snapshot);
	vec_each(sample, &snapshot->samples) {
		cover(entry, sample->time,
		      sample->event == timed ? wait_end(sample) : sample->time);
		samples += sample->event == waits ? 0 : sample->count;
	}
	vec_each(series, &snapshot->series)
		vec_each(point, &series->points)
			cover(entry, point->time, point->time);
	entry->start = MAX(entry->start, 0);
	entry->end = MAX(entry->end, entry->start);
	entry->samples = (int64_t)MIN(samples, INT64_MAX);
}

// Stored, and so the same in every collector and release.
static int64_t source_of(const struct profile *snapshot)
{
	size_t count;
	const struct profile_label *labels = profile_labels(snapshot, snapshot->labels, &count);
	SCOPED(buf_deinit) struct buf text = { 0 };
	for (size_t i = 0; i < count; i++)
		buf_printf(&text, "%s\n%s\n", profile_text(snapshot, labels[i].key),
			   profile_text(snapshot, labels[i].value));
	return (int64_t)(XXH64(buf_text(&text), text.size, 0) >> 1);
}

struct engine_snapshot row_describe(const struct profile *snapshot, size_t bytes, int64_t now)
{
	uint64_t noise;
	random_bytes(&noise, sizeof(noise));
	struct engine_snapshot row = {
		.entry = { .kind = snapshot->kind,
			   .start = snapshot->start,
			   .end = snapshot->end,
			   .received = now,
			   .bytes = (int64_t)bytes },
		.name = profile_text(snapshot,
				     snapshot->kind == PROFILE_REGULAR ? 0 : snapshot->name),
		.reason = profile_text(snapshot, snapshot->reason),
		.source = source_of(snapshot),
		.mark = (int64_t)(noise % ENGINE_MAX_MARK) + 1,
	};
	const char *host = profile_label_value(snapshot, snapshot->labels, "host");
	memcpy(row.entry.id, snapshot->id, sizeof(row.entry.id));
	text_copy(row.entry.host, sizeof(row.entry.host), host ? host : "");
	measure(snapshot, &row.entry);
	return row;
}
