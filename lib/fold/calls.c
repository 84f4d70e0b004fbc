#include "fold/calls.h"

#include "base/text.h"
#include "bpf/calls_format.h"
#include "fold/state.h"
#include "perfdata/assist.h"
#include "profile/copier.h"

#define MAX_TALLIES 32768 // Twice what the kernel holds.
#define KEEP_IDLE (10 * SECOND) // Longer than the kernel does.
#define MAX_COUNT (UINT64_C(1) << 40) // In one record.
#define MAX_NANOSECONDS (UINT64_C(1) << 52)
#define MAX_NAME_BYTES (4 * MIB)
#define HIP_STUB "__device_stub__"
#define KERNEL_MODULE "[gpu]"

struct names {
	char process[TASK_NAME_BYTES], thread[TASK_NAME_BYTES];
};

// What is remembered of one of the kernel's tallies.
struct tally {
	int64_t seen;
	uint32_t stack; // Its latest, or 0.
	bool whole; // That stack was taken, and not made from the return address.
	bool kept; // That stack is one of calls->kept, and not of the profile in the making.
	size_t sample; // One more than the position of the latest with that stack, or 0.
	char *kernel; // Or NULL.
	struct names names; // As they were when that stack was made.
};

struct calls {
	struct map tallies; // By the hash of their origin.
	int64_t next_expiry;
	struct profile *kept; // Holds stacks from one profile to the next.
	struct copier from_kept; // To the profile in the making.
	struct strtab names; // Of kernels.
	struct map demangled; // From one name's id to one more than another's.
	uint64_t begun, timed; // In this profile.
};

static struct tally *tally_at(const struct map_slot *slot)
{
	return (struct tally *)(uintptr_t)slot->value;
}

static void expire(struct calls *calls, int64_t before)
{
	struct map live = { 0 };
	map_each(slot, &calls->tallies) {
		if (tally_at(slot)->seen >= before) {
			map_put(&live, slot->key, slot->value);
		} else {
			free(tally_at(slot)->kernel);
			free(tally_at(slot));
		}
	}
	map_deinit(&calls->tallies);
	calls->tallies = live;
}

static struct tally *find_tally(struct calls *calls, const struct calls_origin *origin,
				int64_t time)
{
	if (time >= calls->next_expiry || calls->tallies.count >= MAX_TALLIES) {
		expire(calls, time - KEEP_IDLE);
		if (calls->tallies.count > MAX_TALLIES * 3 / 4)
			expire(calls, INT64_MAX);
		calls->next_expiry = time + KEEP_IDLE;
	}
	uint64_t key = hash_bytes(origin, sizeof(*origin));
	struct tally *tally = map_get_pointer(&calls->tallies, key);
	if (!tally) {
		tally = mem_zeroed(1, sizeof(*tally));
		map_put_pointer(&calls->tallies, key, tally);
	}
	tally->seen = time;
	return tally;
}

static const char *demangled(struct folder *f, const char *name)
{
	struct calls *calls = f->calls;
	if (!text_starts_with(name, "_Z"))
		return name;
	if (strtab_bytes(&calls->names) > MAX_NAME_BYTES) {
		strtab_deinit(&calls->names);
		map_deinit(&calls->demangled);
	}
	uint32_t id = strtab_add(&calls->names, name, strlen(name));
	if (!map_get(&calls->demangled, id)) {
		SCOPED(buf_deinit) struct buf plain = { 0 };
		parser_demangle(modules_parser(f->modules), name, &plain, &(struct error){ 0 });
		map_put(&calls->demangled, id,
			1 + (plain.size ? strtab_add(&calls->names, plain.data, plain.size) : id));
	}
	return strtab_text(&calls->names, map_get(&calls->demangled, id) - 1);
}

// The text came from the process, so it must look like the name of code.
static char *given_name(struct folder *f, struct cursor text)
{
	const char *name = (const char *)text.data;
	size_t size = name ? strnlen(name, MIN(text.size, CALLS_KERNEL_BYTES)) : 0;
	if (!size || size == text.size || size == CALLS_KERNEL_BYTES || !identifier_length(name))
		return NULL;
	for (const char *at = name; *(at += identifier_length(at)); at++)
		if (!strchr(".$", *at))
			return NULL;
	return mem_string(demangled(f, name));
}

// Without its inlined frames, so that the innermost is a real function's.
static uint32_t real_stack(const struct profile *profile, uint32_t stack)
{
	while (profile->frames.items[profile->stacks.items[stack].frame].flags & FRAME_INLINED)
		stack = profile->stacks.items[stack].parent;
	return stack;
}

// One that is marked as truncated, and ends at the address.
static uint32_t stack_at(struct folder *f, struct stack_request request, uint64_t address)
{
	request.sample = &(struct perf_sample){
		.mode = PERF_RECORD_MISC_USER, .ip = address, .has_ip = true, .has_copy = true
	};
	return stacks_fold(f, &request).stack;
}

// nvcc gives a stub the kernel's own name, and clang adds a prefix to it.
static char *stub_name(struct folder *f, const struct stack_request *request, uint64_t address,
		       bool needs_prefix)
{
	if (!request->thread || !space_find(request->thread->process->space, address))
		return NULL;
	struct fold_stats stats = f->stats; // It is no sample's stack.
	uint32_t stack = real_stack(f->profile, stack_at(f, *request, address));
	f->stats = stats;
	const struct profile *profile = f->profile;
	uint32_t function = profile->frames.items[profile->stacks.items[stack].frame].function;
	const char *name = profile_text(profile, profile->functions.items[function].name);
	const char *prefix = strstr(name, HIP_STUB);
	if (prefix)
		return mem_printf("%.*s%s", (int)(prefix - name), name, prefix + strlen(HIP_STUB));
	return *name && !needs_prefix ? mem_string(name) : NULL;
}

// A record, and what it is about.
struct news {
	struct calls_report report;
	struct stack_request request;
	struct tally *tally;
	uint32_t thread_row, taken; // `taken` is the stack that it has, or 0.
};

static uint32_t add_call(struct folder *f, const struct news *news, uint32_t callers)
{
	struct profile *profile = f->profile;
	const struct calls_origin *origin = &news->report.origin;
	size_t depth = 2;
	for (uint32_t at = callers; at; at = profile->stacks.items[at].parent)
		depth++;
	for (; depth > PROFILE_MAX_DEPTH; depth--)
		callers = profile->stacks.items[callers].parent;
	uint32_t stack = profile_stack(
		profile, callers, profile_named_frame(profile, origin->function, FRAME_NATIVE));
	for (size_t i = 0; i < ARRAY_SIZE(origin->stubs) && !news->tally->kernel; i++)
		news->tally->kernel = stub_name(f, &news->request, origin->stubs[i], i > 0);
	if (!news->tally->kernel)
		return stack;
	struct profile_module module = { profile_string(profile, KERNEL_MODULE) };
	struct profile_function kernel = { profile_string(profile, news->tally->kernel) };
	struct profile_frame frame = { .module = profile_module(profile, module) };
	frame.function = profile_function(profile, kernel);
	return profile_stack(profile, stack, profile_frame(profile, frame));
}

// The innermost frame is the probed code, which after a tail call is some other function.
static uint32_t own_stack(struct folder *f, const struct news *news)
{
	if (f->options.no_names)
		return 0;
	uint32_t stack = real_stack(f->profile, news->taken);
	return add_call(f, news, f->profile->stacks.items[stack].parent);
}

static struct names names_in(const struct profile *profile, uint32_t thread_row)
{
	const struct profile_thread *thread = &profile->threads.items[thread_row];
	struct names names;
	text_copy(names.process, sizeof(names.process),
		  profile_text(profile, profile->processes.items[thread->process].name));
	text_copy(names.thread, sizeof(names.thread), profile_text(profile, thread->name));
	return names;
}

// Counts can arrive after an exec or a renaming. Under the new name their stack would be another
// program's, and would escape --exclude.
static uint32_t row_of_latest(struct profile *profile, const struct news *news)
{
	struct profile_thread thread = profile->threads.items[news->thread_row];
	struct profile_process process = profile->processes.items[thread.process];
	process.name = profile_string(profile, news->tally->names.process);
	thread.name = profile_string(profile, news->tally->names.thread);
	thread.process = profile_process(profile, process);
	return profile_thread(profile, thread);
}

static uint32_t latest_stack(struct folder *f, const struct news *news)
{
	struct tally *tally = news->tally;
	struct calls *calls = f->calls;
	uint64_t caller = news->report.origin.caller;
	if (tally->kept) {
		if (!calls->from_kept.to)
			calls->from_kept = copier_over(calls->kept, f->profile, false);
		tally->stack = copier_stack(&calls->from_kept, tally->stack);
		tally->kept = false;
	} else if (!tally->stack && !f->options.no_names) {
		tally->names = names_in(f->profile, news->thread_row);
		tally->stack = add_call(f, news,
					caller ? stack_at(f, news->request, caller - 1)
					       : frames_marker(f, 0, "[no stack]"));
	}
	return tally->stack;
}

static void add_sample(struct folder *f, const struct news *news, struct calls_counts counts,
		       uint32_t thread_row, uint32_t stack)
{
	samples_add_events(f); // Which come first, so that one of them is the default.
	uint32_t event = profile_event(f->profile, CALLS_EVENT, "nanoseconds", 0);
	vec_push(&f->profile->samples,
		 (struct profile_sample){ news->request.time, (int64_t)counts.nanoseconds,
					  counts.begun, event, thread_row, stack });
}

static void add_earlier(struct folder *f, const struct news *news)
{
	struct calls_counts counts = news->report.earlier;
	struct tally *tally = news->tally;
	struct profile_sample *last =
		tally->sample ? &f->profile->samples.items[tally->sample - 1] : NULL;
	if (!counts.begun && last && last->weight < (int64_t)MAX_NANOSECONDS) {
		last->weight += (int64_t)counts.nanoseconds;
	} else if (counts.begun || counts.nanoseconds) {
		uint32_t stack = latest_stack(f, news);
		add_sample(f, news, counts,
			   stack ? row_of_latest(f->profile, news) : news->thread_row, stack);
		tally->sample = f->profile->samples.count;
		profile_add_loss(f->profile, "stackless_calls", tally->whole ? 0 : counts.begun);
	}
}

static void add_news(struct folder *f, const struct news *news, unsigned kind)
{
	struct tally *tally = news->tally;
	if (kind == CALLS_COUNTS) {
		add_earlier(f, news);
		return;
	}
	bool first = !tally->whole;
	if (!first)
		add_earlier(f, news);
	uint32_t stack = own_stack(f, news);
	add_sample(f, news, news->report.own, news->thread_row, stack);
	if (first || kind == CALLS_BEGAN)
		*tally = (struct tally){ tally->seen,
					 stack,
					 .whole = true,
					 .sample = f->profile->samples.count,
					 .kernel = tally->kernel,
					 .names = names_in(f->profile, news->thread_row) };
	if (first)
		add_earlier(f, news);
}

static bool is_sound(struct calls_counts counts)
{
	return MAX(counts.begun, counts.timed) < MAX_COUNT && counts.nanoseconds < MAX_NANOSECONDS;
}

bool calls_fold(struct folder *f, unsigned kind, const struct perf_sample *record, int64_t time)
{
	if (kind > CALLS_DROPPED || time < f->surroundings.begin ||
	    (f->options.live && !f->surroundings.begin))
		return true;
	if (kind == CALLS_DROPPED) {
		profile_add_loss(f->profile, "dropped_calls", record->period);
		return true;
	}
	struct news news;
	const struct calls_report *report = &news.report;
	struct cursor body = assist_section(record, CALLS_REPORT);
	cursor_copy(&body, &news.report, sizeof(news.report));
	if (body.overrun || !is_sound(report->earlier) || !is_sound(report->own) ||
	    !memchr(report->origin.function, 0, sizeof(report->origin.function)))
		return false;
	uint64_t begun = report->earlier.begun + report->own.begun;
	if (!samples_admit(f, time) || f->profile->events.count >= PROFILE_MAX_EVENTS) {
		profile_add_loss(f->profile, "dropped_calls", begun);
		return true;
	}
	if (!f->calls)
		f->calls = mem_zeroed(1, sizeof(*f->calls));
	f->calls->begun += begun;
	f->calls->timed += report->earlier.timed + report->own.timed;

	struct perf_sample sample = *record;
	sample.mode = PERF_RECORD_MISC_USER;
	sample.pid = (int32_t)report->origin.pid;
	sample.tid = (int32_t)report->origin.tid;
	sample.cgroup = report->origin.cgroup;
	news.taken = kind == CALLS_COUNTS ? 0 : samples_take_stack(f, &sample, time).stack;
	struct thread *thread = table_thread(&f->table, sample.pid, sample.tid);
	news.request = (struct stack_request){ &sample, thread, time };
	news.thread_row = samples_thread_row(f, &sample, thread, true);
	news.tally = find_tally(f->calls, &report->origin, time);
	if (!news.tally->kernel && !f->options.no_names)
		news.tally->kernel = given_name(f, assist_section(record, CALLS_KERNEL_NAME));
	add_news(f, &news, kind);
	return true;
}

static void forget_kept(struct calls *calls)
{
	copier_deinit(&calls->from_kept);
	calls->from_kept = (struct copier){ 0 };
	profile_destroy(calls->kept);
}

void calls_hand_over(struct folder *f)
{
	struct calls *calls = f->calls;
	if (!calls)
		return;
	profile_add_loss(f->profile, "untimed_calls",
			 calls->begun - MIN(calls->begun, calls->timed));
	calls->begun = calls->timed = 0;
	expire(calls, f->latest - KEEP_IDLE);

	struct profile *kept = profile_create();
	SCOPED(copier_deinit) struct copier fresh = copier_over(f->profile, kept, false);
	SCOPED(copier_deinit)
	struct copier old = copier_over(calls->kept ? calls->kept : f->profile, kept, false);
	map_each(slot, &calls->tallies) {
		struct tally *tally = tally_at(slot);
		tally->stack = copier_stack(tally->kept ? &old : &fresh, tally->stack);
		tally->kept = tally->stack;
		tally->sample = 0;
	}
	forget_kept(calls);
	calls->kept = kept;
}

void calls_destroy(struct calls *calls)
{
	if (!calls)
		return;
	expire(calls, INT64_MAX);
	map_deinit(&calls->tallies);
	forget_kept(calls);
	strtab_deinit(&calls->names);
	map_deinit(&calls->demangled);
	free(calls);
}
