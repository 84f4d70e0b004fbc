// Keeps the book of open waits, and enters each wait into the profile piece by piece.
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "bpf/waits_format.h"
#include "fold/state.h"
#include "perfdata/assist.h"
#include "profile/copier.h"
#include "profile/waits.h"

#define NEVER INT64_MAX
#define MAX_COUNT (UINT64_C(1) << 56)
#define MAX_ENDED 16384
#define MAX_OWN_FRAMES 32 // Of the kernel's, that our capture stands on.

struct open_wait {
	struct waits_record record;
	uint64_t cgroup;
	uint32_t stack;
	bool named; // Its process's name can be believed.
	bool interpreted; // Its record had an interpreter's frames.
	int64_t counted_until;
	int64_t wall_offset; // The same for all its pieces, so that they can be matched.
};

// A stretch of one kind within a wait.
struct phase {
	const char *kind, *marker;
	int64_t start, end;
	uint64_t count;
};

static struct open_wait *wait_in(const struct map_slot *slot)
{
	return (struct open_wait *)(uintptr_t)slot->value;
}

void waits_deinit(struct wait_book *book)
{
	map_each(slot, &book->open)
		free(wait_in(slot));
	map_deinit(&book->open);
	map_deinit(&book->ended);
	vec_each(news, &book->news)
		free(news->record);
	vec_free(&book->news);
	*book = (struct wait_book){ 0 };
}

// After the CPU's, which stays the default.
static uint32_t event_row(struct folder *f)
{
	samples_add_events(f);
	return profile_event(f->profile, WAIT_EVENT, "nanoseconds", f->surroundings.base_period);
}

static struct profile_label label(struct profile *profile, const char *key, const char *value)
{
	return (struct profile_label){ profile_string(profile, key),
				       profile_string(profile, value) };
}

static struct profile_label number(struct profile *profile, const char *key, int64_t value)
{
	char text[24];
	snprintf(text, sizeof(text), "%" PRId64, value);
	return label(profile, key, text);
}

static uint32_t labels_of(struct profile *profile, const struct open_wait *wait,
			  const struct phase *phase, int64_t from, int64_t to)
{
	const struct waits_record *r = &wait->record;
	struct profile_label labels[6] = { label(profile, WAIT_KIND, phase->kind) };
	size_t count = 1;
	if (!phase->marker && r->waker_pid && to == phase->end) {
		char name[sizeof(r->waker) + 1] = { 0 };
		memcpy(name, r->waker, sizeof(r->waker));
		labels[count++] = label(profile, WAIT_WAKER, name);
		labels[count++] = number(profile, WAIT_WAKER_PID, r->waker_pid);
		labels[count++] = number(profile, WAIT_WAKER_TID, r->waker_tid);
	}
	if ((from > phase->start || to < phase->end) && wait->wall_offset != INT64_MAX)
		labels[count++] = number(profile, WAIT_BEGAN, phase->start + wait->wall_offset);
	if (to < phase->end)
		labels[count++] = label(profile, WAIT_OPEN, "1");
	return profile_label_set(profile, labels, count);
}

static void add_piece(struct folder *f, const struct open_wait *wait, const struct phase *phase,
		      int64_t from, int64_t to)
{
	from = MAX(from, phase->start);
	to = MIN(to, phase->end);
	int64_t weight;
	if (from >= to || !phase->count ||
	    __builtin_mul_overflow(to - from, phase->count, &weight) || !samples_admit(f, from))
		return;
	struct perf_sample who = { .pid = (int32_t)wait->record.pid,
				   .tid = (int32_t)wait->record.tid,
				   .cgroup = wait->cgroup };
	struct profile_sample sample = { from, weight, phase->count, event_row(f) };
	sample.thread =
		samples_thread_row(f, &who, table_thread(&f->table, who.pid, who.tid), wait->named);
	sample.stack = phase->marker ? frames_marker(f, wait->stack, phase->marker) : wait->stack;
	sample.labels = labels_of(f->profile, wait, phase, from, to);
	vec_push(&f->profile->samples, sample);
	f->waits.last_end = MAX(f->waits.last_end, to);
}

// Enters what has not been counted of the wait, up to `end`.
static void add_pieces(struct folder *f, const struct open_wait *wait, int64_t end)
{
	const struct waits_record *r = &wait->record;
	int64_t woken = r->woken ? (int64_t)r->woken : NEVER;
	int64_t ended = r->ended ? (int64_t)r->ended : NEVER;
	int64_t released = r->ended			? woken + (int64_t)r->throttled
			   : r->flags & WAITS_THROTTLED ? NEVER
							: woken;
	const struct phase phases[] = {
		{ r->flags & WAITS_UNINTERRUPTIBLE ? WAIT_UNINTERRUPTIBLE : WAIT_SLEEP, NULL,
		  (int64_t)r->began, woken, r->sleeps },
		{ WAIT_THROTTLED, "[throttled]", woken, released, r->delays },
		{ WAIT_RUN_QUEUE, "[run queue]", released, ended, r->delays },
	};
	int64_t from = MAX(wait->counted_until, MAX(f->waits.last_cut, f->surroundings.begin));
	for (size_t i = 0; i < ARRAY_SIZE(phases); i++)
		add_piece(f, wait, &phases[i], from,
			  f->waits.until ? MIN(end, f->waits.until) : end);
}

static struct open_wait *find(const struct folder *f, uint32_t tid)
{
	return map_get_pointer(&f->waits.open, tid);
}

static void forget(struct folder *f, struct open_wait *wait)
{
	map_remove(&f->waits.open, wait->record.tid);
	free(wait);
}

// For a wait that is over. If its end was lost, to guess one could invent a stall.
static void settle(struct folder *f, struct open_wait *wait)
{
	if (wait->record.ended)
		add_pieces(f, wait, NEVER);
	else
		profile_add_loss(f->profile, "lost_waits", 1);
	forget(f, wait);
}

void waits_note_running(struct folder *f, int32_t tid, int64_t time)
{
	struct open_wait *wait = find(f, (uint32_t)tid);
	if (wait && (int64_t)wait->record.began < time)
		settle(f, wait);
}

// The innermost frames are those of the capture itself.
static void trim_chain(struct folder *f, struct perf_sample *sample)
{
	for (size_t i = 1; i < MIN(sample->chain_count, MAX_OWN_FRAMES); i++) {
		uint64_t address = load_u64(sample->chain, i);
		if (address >= PERF_CONTEXT_MAX)
			return;
		uint32_t text = kernel_site(&f->kernel, address - 1)->frames[0].name;
		const char *name = text ? strtab_text(&f->kernel.sites.texts, text) : "";
		if (strcmp(name, "__schedule") == 0 || strcmp(name, "schedule_tail") == 0) {
			sample->chain += i * sizeof(address);
			sample->chain_count -= i;
			return;
		}
	}
}

static struct open_wait take_stack(struct folder *f, const struct waits_record *record,
				   struct perf_sample sample, int64_t time)
{
	sample.pid = (int32_t)record->pid;
	sample.tid = (int32_t)record->tid;
	sample.mode = PERF_RECORD_MISC_KERNEL;
	if (!sample.chain) // It was written from another task.
		sample.cgroup = 0;
	else if (!f->options.no_names)
		trim_chain(f, &sample);
	struct stack_result result = { 0 };
	if (!f->full)
		result = samples_take_stack(f, &sample, time);
	f->stats.waits++;
	return (struct open_wait){ *record,
				   sample.cgroup,
				   result.stack,
				   !result.belies_process,
				   sample.has_runtime_section,
				   .wall_offset = f->wall_offset };
}

// The part of it in an earlier profile is beyond recall.
static void count_if_late(struct folder *f, const struct waits_record *record)
{
	if ((int64_t)record->began < f->waits.last_cut - 2 * f->surroundings.base_period)
		profile_add_loss(f->profile, "late_waits", 1);
}

static void begin(struct folder *f, struct waits_record *record, const struct perf_sample *sample,
		  int64_t time)
{
	struct wait_book *book = &f->waits;
	struct open_wait *known = find(f, record->tid);
	// The process had not yet been recognized as an interpreter.
	if (known && known->record.began == record->began && !known->interpreted &&
	    sample->has_runtime_section) {
		known->stack = take_stack(f, record, *sample, time).stack;
		known->interpreted = true;
	}
	if ((known && known->record.began >= record->began) ||
	    map_get(&book->ended, record->tid) >= record->began)
		return;
	if (book->open.count >= WAITS_MAX_OPEN) {
		profile_add_loss(f->profile, "lost_waits", 1);
		return;
	}
	struct open_wait wait = take_stack(f, record, *sample, time);
	count_if_late(f, record);
	if (book->until)
		add_pieces(f, &wait, NEVER);
	else
		map_put_pointer(&book->open, record->tid, mem_copy(&wait, sizeof(wait)));
}

static void end(struct folder *f, unsigned kind, const struct waits_record *record,
		const struct perf_sample *sample, int64_t time)
{
	struct wait_book *book = &f->waits;
	if (book->ended.count >= MAX_ENDED)
		map_deinit(&book->ended);
	map_put(&book->ended, record->tid, record->began);
	struct open_wait *known = find(f, record->tid);
	bool early = (int64_t)record->ended > time; // By waits_look_ahead().
	if (known && known->record.began == record->began) {
		known->record = *record;
		known->record.sleeps = known->record.delays = 1;
		if (!early)
			settle(f, known);
		return;
	}
	if (kind == WAITS_END && book->until) // waits_stop() has ended it.
		return;
	struct open_wait wait = take_stack(f, record, *sample, time);
	count_if_late(f, record);
	if (early && !known && !book->until && book->open.count < WAITS_MAX_OPEN)
		map_put_pointer(&book->open, record->tid, mem_copy(&wait, sizeof(wait)));
	else
		add_pieces(f, &wait, NEVER);
}

static bool decode(unsigned kind, const struct perf_sample *sample, struct waits_record *r)
{
	struct cursor section = assist_section(sample, WAITS_SECTION);
	cursor_copy(&section, r, sizeof(*r));
	if (section.overrun || !r->began || r->began >= PERF_MAX_TIME || r->pid > INT32_MAX ||
	    r->tid > INT32_MAX)
		return false;
	if (kind != WAITS_WHOLE)
		r->sleeps = r->delays = 1;
	if (kind != WAITS_BEGIN)
		return r->began <= r->woken && r->woken <= r->ended && r->ended < PERF_MAX_TIME &&
		       r->throttled <= r->ended - r->woken && r->sleeps < MAX_COUNT &&
		       r->delays < MAX_COUNT;
	r->ended = 0; // It is the last wait's.
	r->woken = r->woken < r->began ? 0 : r->woken;
	return r->woken < PERF_MAX_TIME;
}

bool waits_fold(struct folder *f, unsigned kind, const struct perf_sample *sample, int64_t time)
{
	struct waits_record record;
	if (kind > WAITS_WHOLE)
		return true;
	if (!decode(kind, sample, &record))
		return false;
	if (f->waits.until && (int64_t)record.began >= f->waits.until)
		return true;
	waits_note_running(f, (int32_t)record.tid, (int64_t)record.began);
	if (kind == WAITS_BEGIN)
		begin(f, &record, sample, time);
	else
		end(f, kind, &record, sample, time);
	return true;
}

void waits_retire_unlisted(struct folder *f, int64_t scan_time)
{
	VEC(struct open_wait *) gone = { 0 };
	map_each(slot, &f->waits.open) {
		const struct thread *thread = map_get_pointer(&f->table.threads, slot->key);
		if ((!thread || thread->exited) && (int64_t)wait_in(slot)->record.began < scan_time)
			vec_push(&gone, wait_in(slot));
	}
	vec_each(wait, &gone)
		settle(f, *wait);
	vec_free(&gone);
}

void waits_add_open(struct folder *f, int64_t end, bool for_good)
{
	struct wait_book *book = &f->waits;
	if (!f->surroundings.known) // The latest recording is not one of the agent's.
		waits_deinit(book);
	if (book->on)
		event_row(f);
	map_each(slot, &book->open) {
		struct open_wait *wait = wait_in(slot);
		add_pieces(f, wait, end);
		if (for_good)
			wait->counted_until = MAX(wait->counted_until, end);
	}
}

void waits_stop(struct folder *f, int64_t time)
{
	struct wait_book *book = &f->waits;
	waits_add_open(f, time, true);
	map_each(slot, &book->open)
		free(wait_in(slot));
	map_deinit(&book->open);
	map_deinit(&book->ended);
	book->until = MAX(time, 1);
}

void waits_carry_over(struct folder *f, const struct profile *old)
{
	struct wait_book *book = &f->waits;
	book->on &= !book->until;
	book->last_end = 0;
	if (!book->open.count)
		return;
	struct copier copier = copier_over(old, f->profile, false);
	map_each(slot, &book->open)
		wait_in(slot)->stack = copier_stack(&copier, wait_in(slot)->stack);
	copier_deinit(&copier);
}
