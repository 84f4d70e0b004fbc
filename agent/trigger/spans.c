#include "agent/trigger/spans.h"

#include <errno.h>
#include <pthread.h>

#include "agent/trigger/milliseconds.h"
#include "base/log.h"
#include "base/units.h"

typedef VEC(struct span) span_list;

struct spans {
	int64_t timeout;
	pthread_mutex_t lock; // Guards the rest.
	span_list open, ended; // The first in order of start, the second in order of end.
	uint64_t started, expired;
};

struct spans *spans_create(int64_t timeout)
{
	struct spans *spans = mem_zeroed(1, sizeof(*spans));
	spans->timeout = timeout;
	pthread_mutex_init(&spans->lock, NULL);
	return spans;
}

static void free_span(struct span *span)
{
	free(span->name);
	free(span->key);
}

static void free_list(span_list *list)
{
	vec_each(span, list)
		free_span(span);
	vec_free(list);
}

void spans_destroy(struct spans *spans)
{
	if (!spans)
		return;
	free_list(&spans->open);
	free_list(&spans->ended);
	pthread_mutex_destroy(&spans->lock);
	free(spans);
}

static struct span *find(struct spans *spans, const char *key)
{
	vec_each(span, &spans->open)
		if (strcmp(span->key, key) == 0)
			return span;
	return NULL;
}

static void end_span(struct spans *spans, struct span *span, int64_t now)
{
	if (spans->ended.count < SPANS_MAX_ENDED) {
		vec_push(&spans->ended, (struct span){ span->name, NULL, span->start, now });
		span->name = NULL;
	}
	free_span(span);
	vec_remove(&spans->open, (size_t)(span - spans->open.items), 1);
}

static void expire(struct spans *spans, int64_t now)
{
	while (spans->open.count && now - spans->open.items[0].start > spans->timeout) {
		log_every(SECOND, LOG_LEVEL_WARNING,
			  "the span \"%s\" was not stopped within --span-timeout (%s), so it ends",
			  spans->open.items[0].name, units_duration(spans->timeout).text);
		end_span(spans, spans->open.items, now);
		spans->expired++;
	}
}

void spans_expire(struct spans *spans, int64_t now)
{
	pthread_mutex_lock(&spans->lock);
	expire(spans, now);
	pthread_mutex_unlock(&spans->lock);
}

bool spans_start(struct spans *spans, const char *name, const char *key, int64_t now,
		 struct error *err)
{
	pthread_mutex_lock(&spans->lock);
	expire(spans, now);
	struct span *earlier = find(spans, key);
	if (earlier)
		end_span(spans, earlier, now);
	bool room = spans->open.count < SPANS_MAX_OPEN;
	if (room)
		vec_push(&spans->open,
			 (struct span){ mem_string(name), mem_string(key), now, INT64_MAX });
	spans->started += room;
	pthread_mutex_unlock(&spans->lock);
	return room || error_set(err, EBUSY, "%d spans are open, which is the limit; stop some",
				 SPANS_MAX_OPEN);
}

bool spans_stop(struct spans *spans, const char *key, int64_t now, int64_t *start, char **name,
		struct error *err)
{
	pthread_mutex_lock(&spans->lock);
	expire(spans, now);
	struct span *span = find(spans, key);
	bool found = span != NULL;
	if (found) {
		*start = span->start;
		*name = mem_string(span->name);
		end_span(spans, span, now);
	}
	pthread_mutex_unlock(&spans->lock);
	return found || error_set(err, ENOENT,
				  "no span is open under \"%.200s\": it was not started, was open "
				  "for more than %s, or the agent has restarted",
				  key, units_duration(spans->timeout).text);
}

static void list(const span_list *spans, int64_t wall_offset, struct profile *profile)
{
	vec_each(span, spans) {
		int64_t start = MAX(millisecond_floor(span->start + wall_offset), profile->start);
		int64_t end = profile->end;
		if (span->end < end - wall_offset)
			end = MIN(millisecond_ceiling(span->end + wall_offset), end);
		if (start < end)
			vec_push(&profile->spans,
				 (struct profile_span){ profile_string(profile, span->name), 0,
							start, end });
	}
}

void spans_list(struct spans *spans, int64_t wall_offset, struct profile *profile)
{
	pthread_mutex_lock(&spans->lock);
	list(&spans->ended, wall_offset, profile);
	list(&spans->open, wall_offset, profile);
	pthread_mutex_unlock(&spans->lock);
}

void spans_forget(struct spans *spans, int64_t time)
{
	pthread_mutex_lock(&spans->lock);
	size_t count = 0;
	while (count < spans->ended.count && spans->ended.items[count].end <= time)
		free_span(&spans->ended.items[count++]);
	vec_remove(&spans->ended, 0, count);
	pthread_mutex_unlock(&spans->lock);
}

struct spans_stats spans_stats(struct spans *spans)
{
	pthread_mutex_lock(&spans->lock);
	struct spans_stats stats = { spans->open.count,
				     spans->open.count ? spans->open.items[0].start : INT64_MAX,
				     spans->started, spans->expired };
	pthread_mutex_unlock(&spans->lock);
	return stats;
}
