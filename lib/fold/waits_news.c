// Holds what contexts say of waits, and applies it when the records have reached its time.
#include "fold/state.h"
#include "perfdata/assist.h"

static size_t cost_of(const uint8_t *record)
{
	return sizeof(struct wait_news) + (record ? perf_record_head(record).size : 0);
}

static int latest_first(const void *left, const void *right)
{
	const struct wait_news *a = left, *b = right;
	return a->time != b->time ? COMPARE(b->time, a->time) : COMPARE(b->number, a->number);
}

static void add(struct folder *f, int64_t time, const uint8_t *record, bool start)
{
	struct wait_book *book = &f->waits;
	if (book->news_bytes > WAITS_MAX_NEWS_BYTES) {
		profile_add_loss(f->profile, "lost_waits", 1);
		return;
	}
	book->news_bytes += cost_of(record);
	book->news_sorted = false;
	uint8_t *copy = record ? mem_copy(record, perf_record_head(record).size) : NULL;
	vec_push(&book->news, (struct wait_news){ time, book->news_count++, copy, start });
}

void waits_add_switch(struct folder *f, int64_t time, bool start)
{
	add(f, time, NULL, start);
}

bool waits_add_swept(struct folder *f, struct cursor records)
{
	while (cursor_left(&records) >= sizeof(struct perf_event_header)) {
		struct perf_event_header head = perf_record_head(records.data + records.pos);
		const uint8_t *record = cursor_take(&records, head.size, 1);
		if (records.overrun || head.type != PERF_RECORD_SAMPLE || !assist_recognize(record))
			return false;
		add(f, assist_time(record), record, false);
	}
	return !cursor_left(&records);
}

static void apply(struct folder *f, const struct wait_news *news)
{
	if (news->record) {
		f->latest = MAX(f->latest, news->time);
		if (!records_fold_assisted(f, news->record, news->time))
			profile_add_loss(f->profile, "damaged_records", 1);
	} else if (news->start) {
		waits_stop(f, f->latest); // In a replay, an earlier agent may have been killed.
		f->waits.until = 0;
		f->waits.on = true;
	} else {
		waits_stop(f, news->time);
	}
}

void waits_advance(struct folder *f, int64_t time)
{
	struct wait_book *book = &f->waits;
	if (!book->news.count || !f->round) // Stacks cannot be named before the first recording.
		return;
	if (!book->news_sorted)
		vec_sort(&book->news, latest_first);
	book->news_sorted = true;
	while (book->news.count && book->news.items[book->news.count - 1].time <= time) {
		struct wait_news news = book->news.items[--book->news.count];
		apply(f, &news);
		book->news_bytes -= cost_of(news.record);
		free(news.record);
		modules_trim(f->modules);
	}
	if (!book->news.count)
		vec_free(&book->news);
}
