// Takes in contexts, and applies each part of one when the records have reached its time.
#include <errno.h>

#include "fold/context.h"
#include "fold/context_frame.h"
#include "fold/state.h"

#define MAX_CONTEXT_MEMORY GIB
#define MAX_RATES 4096 // That wait for their time.

void surroundings_deinit(struct surroundings *s)
{
	vec_free(&s->rates);
	vec_free(&s->pending);
	message_store_deinit(&s->store);
	buf_deinit(&s->vdso);
	*s = (struct surroundings){ 0 };
}

static void replace(struct buf *buf, ProtobufCBinaryData bytes)
{
	buf->size = 0;
	buf_append(buf, bytes.data, bytes.len);
}

static void take_kernel(struct folder *f, const Perfsnap__Context__Context *context)
{
	kernel_reset(&f->kernel);
	replace(&f->kernel.saved_symbols, context->kallsyms);
	replace(&f->kernel.saved_modules, context->kernel_modules);
	replace(&f->surroundings.vdso, context->vdso);
	f->kernel.build_id.size = (uint8_t)MIN(context->kernel_build_id.len, BUILD_ID_MAX);
	if (f->kernel.build_id.size)
		memcpy(f->kernel.build_id.bytes, context->kernel_build_id.data,
		       f->kernel.build_id.size);
}

static int64_t bounded(int64_t time)
{
	return MAX(MIN(time, PERF_MAX_TIME), -PERF_MAX_TIME);
}

static void take_scan(struct folder *f, const Perfsnap__Context__Context *context)
{
	struct surroundings *s = &f->surroundings;
	int64_t end = s->last_scan = bounded(context->scan_time);
	for (size_t i = 0; i < context->n_processes; i++) {
		process_reading *reading = context->processes[i];
		end = reading->time = MAX(end, bounded(reading->time));
		vec_push(&s->pending, (struct pending){ end, .reading = reading });
	}
	vec_push(&s->pending, (struct pending){ end, s->last_scan });
	for (size_t i = 0; i < context->n_cgroups; i++) {
		const Perfsnap__Context__Cgroup *cgroup = context->cgroups[i];
		cgroups_add(&f->cgroups, cgroup->id, (const char *)cgroup->path.data,
			    cgroup->path.len);
	}
	f->wants_processes = false;
}

static void take(struct folder *f, const Perfsnap__Context__Context *context)
{
	struct surroundings *s = &f->surroundings;
	s->known = s->fresh = true;
	s->wall_offset = bounded(context->wall_offset);
	s->base_period = MAX(context->base_period, 0);
	if (context->begin)
		s->begin = context->begin;
	if (context->rate_period > 0 && context->rate_period <= HOUR && s->rates.count < MAX_RATES)
		vec_push(&s->rates, (struct rate){ context->rate_since, context->rate_period });
	if (context->horizon)
		s->horizon = bounded(context->horizon);
	runtimes_take_notes(&f->runtimes, cursor_over(context->notes.data, context->notes.len));
	if (context->waits_since)
		waits_add_switch(f, bounded(context->waits_since), true);
	if (context->waits_until)
		waits_add_switch(f, bounded(context->waits_until), false);
	if (!waits_add_swept(f, cursor_over(context->waiting.data, context->waiting.len)))
		profile_add_loss(f->profile, "damaged_records", 1);
	for (size_t i = 0; i < context->n_labelled; i++)
		kept_labels_add(&f->labels, context->labelled[i]);
	if (context->scan_time)
		take_scan(f, context);
	if (!f->options.live && (context->kallsyms.len || context->vdso.len))
		take_kernel(f, context);
}

static void free_if_unused(struct surroundings *s)
{
	if (s->next_pending < s->pending.count)
		return;
	vec_free(&s->pending);
	s->next_pending = 0;
	message_store_deinit(&s->store);
	s->store = (struct message_store){ .limit = MAX_CONTEXT_MEMORY };
}

bool surroundings_add(struct folder *f, const uint8_t *data, size_t size, struct error *err)
{
	struct surroundings *s = &f->surroundings;
	for (struct cursor c = cursor_over(data, size); cursor_left(&c);) {
		size_t at = c.pos;
		struct context_frame frame;
		if (!context_recognize(data + at, size - at))
			return error_set(err, EBADMSG, "offset %zu: not a context", at);
		cursor_copy(&c, &frame, sizeof(frame));
		const uint8_t *packed = cursor_take(&c, frame.size, 1);
		if (c.overrun)
			return error_set(err, EBADMSG, "offset %zu: the context is cut short", at);
		if (frame.version != CONTEXT_VERSION)
			return error_set(err, ENOTSUP,
					 "the context has version %u, which needs a newer perfsnap",
					 frame.version);
		free_if_unused(s);
		const Perfsnap__Context__Context *context = message_unpack(
			&s->store, &perfsnap__context__context__descriptor, packed, frame.size);
		if (!context)
			return error_set(err, EBADMSG,
					 "offset %zu: the context is damaged, or too large", at);
		// In a replay, what waits is the end of an earlier run of the agent.
		if (context->scan_time && f->holding_back && context->rate_period)
			intake_drain(f, INT64_MAX);
		take(f, context);
	}
	free_if_unused(s);
	return true;
}

// Their EXIT records were lost.
static void retire_unlisted(struct folder *f, const struct pending *end)
{
	struct table *table = &f->table;
	map_each(slot, &table->threads) {
		struct thread *thread = (struct thread *)(uintptr_t)slot->value;
		if (thread->process->since < end->scan_time)
			table_exit(table, thread, end->time);
	}
	waits_retire_unlisted(f, end->scan_time);
}

void surroundings_advance(struct folder *f, int64_t time)
{
	struct surroundings *s = &f->surroundings;
	while (s->rates.count && s->rates.items[0].since <= time) {
		s->period = s->rates.items[0].period;
		vec_remove(&s->rates, 0, 1);
	}
	while (s->next_pending < s->pending.count &&
	       s->pending.items[s->next_pending].time <= time) {
		const struct pending *pending = &s->pending.items[s->next_pending++];
		if (pending->reading)
			scan_apply(pending->reading, &f->table, f->modules);
		else
			retire_unlisted(f, pending);
		free_if_unused(s);
	}
	waits_advance(f, time);
}
