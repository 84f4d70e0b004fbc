#include "sketch.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/input.h"
#include "unit.h"

uint32_t sketch_labels(struct profile *profile, const char *labels)
{
	SCOPED(mem_release) char *copy = mem_string(labels ? labels : "");
	uint32_t set = 0;
	for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
		const char *key = strsep(&value, "=");
		set = profile_label_with(profile, set, key, value);
	}
	return set;
}

uint32_t sketch_stack(struct profile *profile, const char *names)
{
	SCOPED(mem_release) char *copy = mem_string(names);
	uint32_t stack = 0;
	for (char *rest = copy, *name; (name = strsep(&rest, ";")) && *name;) {
		struct profile_frame frame = { .kind = *name == '!' ? FRAME_KERNEL : FRAME_NATIVE,
					       .flags = *name == '+' ? FRAME_INLINED : 0 };
		struct profile_function function = { profile_string(profile,
								    name + strspn(name, "+!")) };
		frame.function = profile_function(profile, function);
		stack = profile_stack(profile, stack, profile_frame(profile, frame));
	}
	return stack;
}

static uint32_t random_name(struct dice *dice, struct profile *profile)
{
	static const char *const names[] = {
		"main",	       "main.init",	      "read",	    "a;b",	   "#1",
		" #x",	       "two\nlines",	      "[ET_NET 0]", "<b>&\"'</b>", "\u4e16\u754c",
		"cut\xe4\xb8", "f(int, char const*)", "12",	    "x_[k]",	   "",
	};
	return profile_string(profile, dice_pick(dice, names));
}

static uint32_t random_labels(struct dice *dice, struct profile *profile)
{
	static const char *const sets[] = { NULL, "pod=a", "pod=b,namespace=prod",
					    "namespace=dev" };
	return sketch_labels(profile, dice_pick(dice, sets));
}

static int64_t random_time(struct dice *dice, const struct profile *profile)
{
	return profile->start + dice_roll(dice, 10000) * MILLISECOND;
}

// A frame with no name yet. An inlined one is at the same place as its caller.
static struct profile_frame random_place(struct dice *dice, struct profile *profile,
					 uint32_t parent)
{
	static const char *const paths[] = { "", "/usr/bin/app", "/lib/libc.so.6", "[vdso]" };
	struct profile_frame frame = profile->frames.items[profile->stacks.items[parent].frame];
	if (frame.address && dice_roll(dice, 2))
		return (struct profile_frame){ frame.address, frame.module, .kind = frame.kind,
					       .flags = frame.flags | FRAME_INLINED };
	frame = (struct profile_frame){ .kind = dice_roll(dice, FRAME_JAVA + 1) };
	const char *path = frame.kind == FRAME_KERNEL ? "[kernel]" : dice_pick(dice, paths);
	struct profile_module module = { profile_string(profile, path) };
	module.build_id =
		module.path && dice_roll(dice, 2) ? profile_string(profile, "0123abcd") : 0;
	frame.module = profile_module(profile, module);
	frame.address = frame.kind == FRAME_KERNEL ? ~(uint64_t)dice_roll(dice, 4096) - 1
						   : 4096 + dice_roll(dice, 4096);
	frame.flags = dice_roll(dice, 2) ? FRAME_FILE_OFFSET : 0;
	return frame;
}

static uint32_t random_frame(struct dice *dice, struct profile *profile, uint32_t parent)
{
	struct profile_frame frame = random_place(dice, profile, parent);
	if (frame.kind == FRAME_MARKER)
		return profile_named_frame(profile, "[truncated]", FRAME_MARKER);
	struct profile_function function = { random_name(dice, profile) };
	if (function.name) {
		function.system_name = random_name(dice, profile);
		function.file = random_name(dice, profile);
		function.start_line = dice_roll(dice, 3);
		frame.line = (uint32_t)dice_bits(dice);
	} else {
		frame.entry_distance = dice_roll(dice, 64);
	}
	frame.function = profile_function(profile, function);
	return profile_frame(profile, frame);
}

static void add_tables(struct dice *dice, struct profile *profile)
{
	for (uint32_t left = dice_roll(dice, 40); left; left--) {
		uint32_t parent = dice_roll(dice, profile->stacks.count);
		profile_stack(profile, parent, random_frame(dice, profile, parent));
	}
	for (uint32_t left = dice_roll(dice, 6); left; left--) {
		struct profile_process process = { (int32_t)dice_roll(dice, 4) - 1 };
		process.parent_pid = (int32_t)dice_bits(dice);
		process.name = random_name(dice, profile);
		process.labels = random_labels(dice, profile);
		struct profile_thread thread = { profile_process(profile, process) };
		thread.tid = (int32_t)dice_roll(dice, 4) - 1;
		thread.name = random_name(dice, profile);
		profile_thread(profile, thread);
	}
}

static void add_samples(struct dice *dice, struct profile *profile)
{
	profile_event(profile, "cpu-clock", "nanoseconds", SKETCH_PERIOD);
	profile_event(profile, "off_cpu", "nanoseconds", 0);
	profile_event(profile, "cycles:u", "count", 1000);
	bool plain = !dice_roll(dice, 4); // Then a snapshot can leave whole columns out.
	for (uint32_t left = 1 + dice_roll(dice, 60); left; left--) {
		struct profile_sample sample = { profile->start, SKETCH_PERIOD, 1 };
		sample.thread = dice_roll(dice, profile->threads.count);
		sample.stack = dice_roll(dice, profile->stacks.count);
		if (!plain) {
			sample.time = random_time(dice, profile);
			sample.weight = 1 + dice_roll(dice, UINT64_C(3) * SKETCH_PERIOD);
			sample.weight *= dice_roll(dice, 8) ? 1 : -1;
			sample.count = 1 + dice_roll(dice, 3);
			sample.event = dice_roll(dice, profile->events.count);
			sample.labels = random_labels(dice, profile);
		}
		vec_push(&profile->samples, sample);
	}
}

static void add_extras(struct dice *dice, struct profile *profile)
{
	for (uint32_t left = dice_roll(dice, 4); left; left--) {
		bool energy = dice_roll(dice, 2);
		struct profile_series *series = profile_series(
			profile, energy ? "gpu_energy" : "gpu_power", energy ? "joules" : "watts",
			random_labels(dice, profile), energy);
		for (uint32_t points = dice_roll(dice, 5); points; points--) {
			int64_t time =
				profile->start + (int64_t)series->points.count * 100 * MILLISECOND;
			vec_push(&series->points,
				 (struct profile_point){ time, dice_roll(dice, 1000) / 7.0 });
		}
		struct profile_span span = { random_name(dice, profile) };
		span.labels = random_labels(dice, profile);
		span.start = random_time(dice, profile) + 1;
		span.end = span.start + dice_roll(dice, SECOND);
		profile_span_list *list = dice_roll(dice, 2) ? &profile->spans : &profile->gaps;
		vec_push(list, span);
		profile_add_loss(profile, energy ? "lost_records" : "truncated_stacks",
				 dice_roll(dice, 9));
		profile_add_notice(profile, energy ? "one notice" : "another");
	}
}

struct profile *sketch_random(struct dice *dice)
{
	struct profile *profile = profile_create();
	profile->kind = dice_roll(dice, PROFILE_MERGED + 1);
	profile->start = SKETCH_START + dice_roll(dice, 3) * (10 * SECOND);
	profile->end = profile->start + 10 * SECOND;
	profile->labels =
		sketch_labels(profile, dice_roll(dice, 2) ? "host=web1" : "host=web2,pod=c");
	profile->attributes = random_labels(dice, profile);
	profile->name = random_name(dice, profile);
	profile->reason = random_name(dice, profile);
	add_tables(dice, profile);
	add_samples(dice, profile);
	add_extras(dice, profile);
	return profile;
}

static void dump_strings(struct buf *out, const struct profile *profile, uint32_t a, uint32_t b)
{
	buf_printf(out, " '%s' '%s'", profile_text(profile, a), profile_text(profile, b));
}

static void dump_labels(struct buf *out, const struct profile *profile, uint32_t set)
{
	size_t count;
	const struct profile_label *labels = profile_labels(profile, set, &count);
	buf_puts(out, " {");
	for (size_t i = 0; i < count; i++)
		buf_printf(out, "%s%s=%s", i ? "," : "", profile_text(profile, labels[i].key),
			   profile_text(profile, labels[i].value));
	buf_puts(out, "}");
}

static char *dump_sample(const struct profile *profile, const struct profile_sample *sample)
{
	const struct profile_thread *thread = &profile->threads.items[sample->thread];
	const struct profile_process *process = &profile->processes.items[thread->process];
	struct buf out = { 0 };
	buf_printf(&out, "sample %+" PRId64 " event %u weight %" PRId64 " count %" PRIu64,
		   sample->time - profile->start, sample->event, sample->weight, sample->count);
	dump_labels(&out, profile, sample->labels);
	buf_printf(&out, " pid %d parent %d tid %d", process->pid, process->parent_pid,
		   thread->tid);
	dump_strings(&out, profile, process->name, thread->name);
	dump_labels(&out, profile, process->labels);
	for (uint32_t at = sample->stack; at; at = profile->stacks.items[at].parent) {
		const struct profile_frame *frame =
			&profile->frames.items[profile->stacks.items[at].frame];
		const struct profile_function *function =
			&profile->functions.items[frame->function];
		const struct profile_module *module = &profile->modules.items[frame->module];
		buf_puts(&out, "\n ");
		dump_strings(&out, profile, function->name, function->system_name);
		buf_printf(&out, " %s:%u from %u", profile_text(profile, function->file),
			   frame->line, function->start_line);
		dump_strings(&out, profile, module->path, module->build_id);
		buf_printf(&out, " 0x%" PRIx64 " distance %u kind %u flags %u", frame->address,
			   frame->entry_distance, frame->kind, frame->flags);
	}
	return buf_text(&out);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static void dump_samples(struct buf *out, const struct profile *profile)
{
	vec_each(event, &profile->events) {
		buf_puts(out, "\nevent");
		dump_strings(out, profile, event->name, event->unit);
		buf_printf(out, " period %" PRId64, event->period);
	}
	VEC(char *) lines = { 0 };
	vec_each(sample, &profile->samples)
		vec_push(&lines, dump_sample(profile, sample));
	vec_sort(&lines, compare_texts);
	vec_each(line, &lines) {
		buf_printf(out, "\n%s", *line);
		free(*line);
	}
	vec_free(&lines);
}

static void dump_spans(struct buf *out, const struct profile *profile, const char *heading,
		       const profile_span_list *spans)
{
	vec_each(span, spans) {
		buf_printf(out, "\n%s '%s' %+" PRId64 " %+" PRId64, heading,
			   profile_text(profile, span->name), span->start - profile->start,
			   span->end - profile->start);
		dump_labels(out, profile, span->labels);
	}
}

char *sketch_dump(const struct profile *profile)
{
	struct buf out = { 0 };
	text_append_hex(&out, profile->id, sizeof(profile->id));
	buf_printf(&out, "\nkind %d from %" PRId64 " to %" PRId64, profile->kind, profile->start,
		   profile->end);
	dump_strings(&out, profile, profile->name, profile->reason);
	dump_labels(&out, profile, profile->labels);
	dump_labels(&out, profile, profile->attributes);
	dump_samples(&out, profile);
	vec_each(series, &profile->series) {
		buf_puts(&out, series->cumulative ? "\ncounter" : "\ngauge");
		dump_strings(&out, profile, series->name, series->unit);
		dump_labels(&out, profile, series->labels);
		vec_each(point, &series->points)
			buf_printf(&out, " %+" PRId64 ":%.17g", point->time - profile->start,
				   point->value);
	}
	dump_spans(&out, profile, "span", &profile->spans);
	dump_spans(&out, profile, "gap", &profile->gaps);
	vec_each(loss, &profile->losses)
		buf_printf(&out, "\nloss %s %" PRIu64, profile_text(profile, loss->name),
			   loss->count);
	vec_each(notice, &profile->notices)
		buf_printf(&out, "\nnotice %s", profile_text(profile, *notice));
	buf_puts(&out, "\n");
	return buf_text(&out);
}

static bool write_as(const struct profile *profile, const char *name,
		     const struct output_options *options, struct buf *out, struct error *err)
{
	const struct output_format *format = output_format_named(name, err);
	return format && format->write(profile, options, out, err);
}

char *sketch_write(const struct profile *profile, const char *format, struct output_options options)
{
	struct error err;
	SCOPED(buf_deinit) struct buf out = { 0 };
	return write_as(profile, format, &options, &out, &err) ? mem_string(buf_text(&out))
							       : mem_printf("error: %s", err.text);
}

struct profile *sketch_round_trip(const struct profile *profile, const char *format,
				  struct output_options options)
{
	struct error err;
	struct profile *back = NULL;
	SCOPED(buf_deinit) struct buf out = { 0 };
	if (!write_as(profile, format, &options, &out, &err) ||
	    !input_decode(out.data, out.size, INPUT_MAX_MEMORY, &back, &(const char *){ 0 }, &err))
		fail_msg("%s: %s", format, err.text);
	require(back);
	return back;
}

void sketch_expect(const char *name, char *actual, const char *expected)
{
	size_t line = 0, at = 0;
	for (; actual[at] && actual[at] == expected[at]; at++)
		line = actual[at] == '\n' ? at + 1 : line;
	if (actual[at] != expected[at])
		fail_msg("%s: from offset %zu, got\n%.400s\nand not\n%.400s", name, line,
			 actual + line, expected + line);
	free(actual);
}
