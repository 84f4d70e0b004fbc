// LLVM's sample profile, as text:
//
//	function:SAMPLES:ENTRIES
//	 LINE[.DISCRIMINATOR]: SAMPLES [callee:CALLS]...
//	 LINE[.DISCRIMINATOR]: inlined_function:SAMPLES
//	  LINE[.DISCRIMINATOR]: SAMPLES
//
// Lines count from the function's own first line, so the profile outlives edits elsewhere.
#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "base/text.h"
#include "profile/pgo.h"
#include "profile/pgo/choice.h"

#define DISCRIMINATOR_BITS 12
#define NO_PLACE UINT32_MAX

// In the order in which they are written for one place.
enum record_kind { RECORD_LINE, RECORD_CALL, RECORD_FUNCTION };

struct record_key {
	uint32_t parent; // A function's record, or 0 for a function that is not inlined.
	uint32_t place; // The line, and then the discriminator.
	uint32_t kind, name;
};

struct record {
	double samples;
	uint32_t first; // Of a function: its child with the lowest place.
	uint32_t start; // Of a function: where its children begin in `order`.
};

struct writer {
	struct pgo_choice choice;
	const struct profile *profile;
	struct strtab names;
	VEC(struct record_key) keys; // Record 0 is the parent of all functions.
	VEC(struct record) records;
	struct intern_index index;
	uint32_t *functions; // For each stack: the record of its innermost function, or 0.
	uint32_t *order;
};

static void writer_deinit(struct writer *w)
{
	pgo_choice_deinit(&w->choice);
	strtab_deinit(&w->names);
	vec_free(&w->keys);
	vec_free(&w->records);
	intern_index_deinit(&w->index);
	free(w->functions);
	free(w->order);
}

static uint32_t record_of(struct writer *w, struct record_key key)
{
	uint32_t id = intern_item(&w->index, &w->keys, key);
	if (id == w->records.count)
		vec_push(&w->records, (struct record){ 0 });
	return id;
}

// clang packs three numbers into DWARF's discriminator, and looks up by the first. That is absent
// if bit 0 is set, and else has 5 bits, and 7 more if the one after those is set.
static uint32_t base_discriminator(uint32_t packed)
{
	uint32_t low = packed >> 1 & 0x1f, high = packed >> 7 & 0x7f;
	return packed & 1 ? 0 : packed & 0x40 ? high << 5 | low : low;
}

static const struct profile_frame *frame_of(const struct writer *w, uint32_t stack)
{
	return &w->profile->frames.items[w->profile->stacks.items[stack].frame];
}

static uint32_t place_of(const struct writer *w, uint32_t stack)
{
	const struct profile_frame *frame = frame_of(w, stack);
	uint32_t start = w->profile->functions.items[frame->function].start_line;
	if (!frame->line)
		return NO_PLACE;
	return ((frame->line - start) & 0xffff) << DISCRIMINATOR_BITS |
	       base_discriminator(frame->flags >> FRAME_DISCRIMINATOR_SHIFT);
}

// The name that the compiler knows a function by. Fails for one that the format cannot hold.
static bool name_of(struct writer *w, const struct profile_function *function, uint32_t *id)
{
	const char *name = profile_text(w->profile, function->system_name ? function->system_name
									  : function->name);
	size_t length = strcspn(name, "@");
	static const char *const suffixes[] = { ".llvm.", ".cold", ".part.", ".__part." };
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		const char *suffix = strstr(name, suffixes[i]);
		length = suffix ? MIN(length, (size_t)(suffix - name)) : length;
	}
	*id = strtab_add(&w->names, name, length);
	return length && (isalpha((unsigned char)*name) || *name == '_') && !strpbrk(name, " :");
}

static void find_functions(struct writer *w)
{
	const struct profile *profile = w->profile;
	for (uint32_t i = 1; i < profile->stacks.count; i++) {
		const struct profile_frame *frame = frame_of(w, i);
		const struct profile_function *function =
			&profile->functions.items[frame->function];
		uint32_t caller = profile->stacks.items[i].parent;
		struct record_key key = { .kind = RECORD_FUNCTION };
		if (frame->flags & FRAME_INLINED) {
			key.parent = w->functions[caller];
			key.place = key.parent ? place_of(w, caller) : NO_PLACE;
		}
		if (w->choice.modules[frame->module] && function->start_line &&
		    key.place != NO_PLACE && name_of(w, function, &key.name))
			w->functions[i] = record_of(w, key);
	}
}

static void add_to(struct writer *w, uint32_t stack, uint32_t kind, uint32_t name, double samples)
{
	struct record_key key = { w->functions[stack], place_of(w, stack), kind, name };
	if (!key.parent || key.place == NO_PLACE)
		return;
	uint32_t id = record_of(w, key);
	w->records.items[id].samples += samples;
}

static void add_sample(struct writer *w, uint32_t stack, double samples)
{
	const struct profile_stack *stacks = w->profile->stacks.items;
	while (!w->functions[stack] && frame_of(w, stack)->flags & FRAME_INLINED)
		stack = stacks[stack].parent;
	if (!w->functions[stack])
		return;
	add_to(w, stack, RECORD_LINE, 0, samples);
	for (uint32_t at = w->functions[stack]; at; at = w->keys.items[at].parent)
		w->records.items[at].samples += samples;
	while (frame_of(w, stack)->flags & FRAME_INLINED)
		stack = stacks[stack].parent;
	add_to(w, stacks[stack].parent, RECORD_CALL, w->keys.items[w->functions[stack]].name,
	       samples);
}

static void find_first_lines(struct writer *w)
{
	for (uint32_t i = 1; i < w->records.count; i++) {
		const struct record_key *key = &w->keys.items[i];
		uint32_t *first = &w->records.items[key->parent].first;
		if (key->kind != RECORD_CALL && w->records.items[i].samples > 0 &&
		    (!*first || key->place < w->keys.items[*first].place))
			*first = i;
	}
}

// Samples do not count calls. Those of a function's first line that has any come nearest.
static double entries_of(const struct writer *w, uint32_t function)
{
	while (w->records.items[function].first)
		function = w->records.items[function].first;
	return w->records.items[function].samples;
}

// A callee's entries are shared among its call sites by its samples under each. A call's own
// instruction is seldom sampled, so its line is taken to have run at least so often.
static void estimate_calls(struct writer *w)
{
	SCOPED(mem_release) double *shares = mem_zeroed(w->names.entries.count, sizeof(*shares));
	size_t count = w->records.count;
	for (uint32_t i = 1; i < count; i++)
		if (!w->keys.items[i].parent && w->records.items[i].samples > 0)
			shares[w->keys.items[i].name] =
				entries_of(w, i) / w->records.items[i].samples;
	SCOPED(mem_release) double *calls = mem_zeroed(2 * count, sizeof(*calls));
	for (uint32_t i = 1; i < count; i++) {
		struct record_key key = w->keys.items[i];
		if (key.kind != RECORD_CALL)
			continue;
		double entries = ceil(w->records.items[i].samples * shares[key.name]);
		uint32_t line =
			record_of(w, (struct record_key){ key.parent, key.place, RECORD_LINE });
		w->records.items[i].samples = entries;
		calls[line] += entries;
		double more = MAX(calls[line] - w->records.items[line].samples, 0);
		for (uint32_t at = line; at; at = w->keys.items[at].parent)
			w->records.items[at].samples += more;
	}
}

static int compare_records(const void *left, const void *right, void *context)
{
	const struct writer *w = context;
	uint32_t x = *(const uint32_t *)left, y = *(const uint32_t *)right;
	const struct record_key *a = &w->keys.items[x], *b = &w->keys.items[y];
	if (a->parent != b->parent || a->place != b->place)
		return a->parent != b->parent ? COMPARE(a->parent, b->parent)
					      : COMPARE(a->place, b->place);
	if (a->kind != b->kind)
		return COMPARE(a->kind, b->kind);
	int busier = COMPARE(w->records.items[y].samples, w->records.items[x].samples);
	return busier ? busier
		      : strcmp(strtab_text(&w->names, a->name), strtab_text(&w->names, b->name));
}

static void sort_records(struct writer *w)
{
	size_t count = w->records.count;
	w->order = mem_zeroed(count, sizeof(*w->order));
	for (uint32_t i = 0; i < count; i++)
		w->order[i] = i;
	qsort_r(w->order + 1, count - 1, sizeof(*w->order), compare_records, w);
	for (uint32_t i = (uint32_t)count - 1; i; i--)
		w->records.items[w->keys.items[w->order[i]].parent].start = i;
}

static double whole(double samples)
{
	return MIN(ceil(samples), 1e15);
}

// Each record begins with the end of the line before.
// NOLINTNEXTLINE(misc-no-recursion): no deeper than a stack.
static void write_children(const struct writer *w, uint32_t parent, int depth, struct buf *out)
{
	for (size_t i = w->records.items[parent].start;
	     i && i < w->records.count && w->keys.items[w->order[i]].parent == parent; i++) {
		uint32_t id = w->order[i];
		const struct record_key *key = &w->keys.items[id];
		const char *name = strtab_text(&w->names, key->name);
		double samples = whole(w->records.items[id].samples);
		uint32_t discriminator = key->place & ((1U << DISCRIMINATOR_BITS) - 1);
		if (samples <= 0 || out->size > OUTPUT_MAX_BYTES)
			continue;
		if (parent && key->kind != RECORD_CALL) {
			buf_printf(out, "\n%*s%u", depth, "", key->place >> DISCRIMINATOR_BITS);
			if (discriminator)
				buf_printf(out, ".%u", discriminator);
			buf_puts(out, ":");
		}
		if (!parent)
			buf_printf(out, "\n%s:%.0f:%.0f", name, samples, whole(entries_of(w, id)));
		else if (key->kind == RECORD_LINE)
			buf_printf(out, " %.0f", samples);
		else
			buf_printf(out, " %s:%.0f", name, samples);
		write_children(w, id, depth + 1, out);
	}
}

bool pgo_write_clang(const struct profile *profile, const struct output_options *options,
		     struct buf *out, struct error *err)
{
	SCOPED(writer_deinit) struct writer w = { .profile = profile };
	if (!pgo_choose(&w.choice, profile, options, false, err))
		return false;
	strtab_add(&w.names, "", 0);
	record_of(&w, (struct record_key){ .place = NO_PLACE });
	w.functions = mem_zeroed(profile->stacks.count, sizeof(*w.functions));
	find_functions(&w);
	vec_each(sample, &profile->samples)
		if (pgo_sample_value(&w.choice, sample) > 0)
			add_sample(&w, sample->stack, pgo_sample_value(&w.choice, sample));
	find_first_lines(&w);
	estimate_calls(&w);
	sort_records(&w);
	buf_printf(out, "# %s", buf_text(&w.choice.description));
	size_t empty = out->size;
	write_children(&w, 0, 0, out);
	if (out->size == empty)
		return error_set(err, EINVAL, "%s is in stacks, but no sample is in its own code",
				 buf_text(&w.choice.description));
	buf_puts(out, "\n");
	return output_check_size(out->size, err);
}
