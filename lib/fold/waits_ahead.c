// A sampled wait is recorded as it ends. One that ends just after a profile does, before the sweep
// can reach it, has its record in the queue by then, and is taken from there.
#include "bpf/waits_format.h"
#include "fold/state.h"
#include "perfdata/assist.h"

// `ends` has, by tid, the end of each wait that has been moved.
static bool belongs_before(const struct order_entry *entry, int64_t end, struct map *ends)
{
	struct perf_sample sample;
	unsigned kind;
	if (perf_record_head(entry->record).type != PERF_RECORD_SAMPLE ||
	    !assist_recognize(entry->record) || !assist_decode(entry->record, &kind, &sample))
		return false;
	if (assist_range(kind) == ASSIST_RUNTIME_KINDS) { // It may describe that wait's frames.
		uint64_t ended = map_get(ends, (uint32_t)sample.tid);
		return ended && (uint64_t)entry->time >= ended;
	}
	struct waits_record wait;
	struct cursor section = assist_section(&sample, WAITS_SECTION);
	cursor_copy(&section, &wait, sizeof(wait));
	if (kind != WAITS_WHOLE || section.overrun || wait.began >= (uint64_t)end || !wait.ended)
		return false;
	map_put(ends, wait.tid, wait.ended);
	return true;
}

void waits_look_ahead(struct folder *f, int64_t end)
{
	struct order *order = &f->order;
	SCOPED(map_deinit) struct map ends = { 0 };
	for (size_t i = order->entries.count; f->waits.on && i-- > order->head;) {
		if (!belongs_before(&order->entries.items[i], end, &ends))
			continue;
		order->entries.items[i].time = end - 1;
		order->unsorted = true;
	}
	intake_drain(f, end);
}
