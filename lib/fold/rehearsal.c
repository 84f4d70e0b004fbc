// Each question to the confined parser costs two switches of process, which is more than most
// answers do. So while new addresses are many, the samples that come next are unwound on trial, all
// in step, and the addresses that stop them are asked for together. This only fills the cache: a
// wrong guess costs some of the round's time for naming, and gives no wrong name.
#include "fold/state.h"
#include "perfdata/assist.h"

#define SAMPLES_A_QUESTION 16 // Unwinding so many costs about as much as one question.
#define QUESTIONS_TO_BEGIN 3
#define MAX_RECORDS 1024

struct trial {
	const struct order_entry *entry;
	const struct process *process;
	// What it has stopped for.
	struct module *module;
	uint64_t offset;
};

typedef VEC(struct trial) trial_list;

static bool decode(const struct folder *f, const struct order_entry *entry,
		   struct perf_sample *sample)
{
	unsigned kind;
	bool whole =
		assist_recognize(entry->record)
			? assist_decode(entry->record, &kind, sample)
			: perf_decode_sample(&f->events.items[entry->tag], entry->record, sample);
	return whole && sample->has_copy && sample->register_abi == PERF_SAMPLE_REGS_ABI_64;
}

struct attempt {
	struct folder *f;
	struct trial *trial;
};

static enum unwind_place find_rule(void *context, uint64_t address, const struct cfi_rule **rule)
{
	const struct attempt *attempt = context;
	struct folder *f = attempt->f;
	struct trial *trial = attempt->trial;
	struct mapping *mapping = trial->module ? NULL : space_find(trial->process->space, address);
	if (!mapping)
		return UNWIND_UNMAPPED;
	if (!mapping->binding.source->is_file)
		return UNWIND_NO_RULE;
	uint64_t offset = address - mapping->start + mapping->offset;
	const struct site *site = binding_site(&mapping->binding, f->round, offset, true);
	if (!site && mapping->binding.retry_round <= f->round)
		site = stacks_look_up(f, trial->process, mapping, offset, true);
	if (site)
		return (*rule = site->rule) ? UNWIND_RULE : UNWIND_NO_RULE;
	trial->module = mapping->binding.module;
	trial->offset = offset;
	return UNWIND_UNMAPPED;
}

// Whether it stops at another address than before. At the same one, the answer is not to be had.
static bool advance(struct folder *f, struct trial *trial)
{
	struct perf_sample sample;
	decode(f, trial->entry, &sample);
	struct unwind_input input = { .arch = f->arch,
				      .register_mask = sample.register_mask,
				      .registers = sample.registers,
				      .stack = sample.stack,
				      .stack_size = sample.stack_size,
				      .in_kernel = sample.mode == PERF_RECORD_MISC_KERNEL };
	struct trial before = *trial;
	size_t count;
	trial->module = NULL;
	unwind_stack(&input, find_rule, &(struct attempt){ f, trial }, f->addresses,
		     FOLD_MAX_ADDRESSES, &count);
	return trial->module && (trial->module != before.module || trial->offset != before.offset);
}

static int compare_wants(const void *left, const void *right)
{
	const struct trial *a = left, *b = right;
	return a->module != b->module ? COMPARE((uintptr_t)a->module, (uintptr_t)b->module)
				      : COMPARE(a->offset, b->offset);
}

static void ask(struct folder *f, trial_list *trials)
{
	vec_sort(trials, compare_wants);
	VEC(uint64_t) offsets = { 0 };
	for (size_t i = 0; i < trials->count; i++) {
		const struct trial *trial = &trials->items[i];
		bool is_last = i + 1 == trials->count || trial[1].module != trial->module;
		if (is_last || trial[1].offset != trial->offset)
			vec_push(&offsets, trial->offset);
		if (is_last) {
			modules_look_up_many(f->modules, trial->module, offsets.items,
					     offsets.count);
			offsets.count = 0;
		}
	}
	vec_free(&offsets);
}

// A sample of a process that is yet to fork or exec is left for a later rehearsal.
static trial_list choose(struct folder *f)
{
	trial_list trials = { 0 };
	struct order_entry *next = f->order.entries.items + f->order.head;
	for (size_t i = 0; i < MIN(order_count(&f->order), MAX_RECORDS); i++) {
		struct perf_sample sample;
		if (next[i].marked || perf_record_head(next[i].record).type != PERF_RECORD_SAMPLE ||
		    !decode(f, &next[i], &sample))
			continue;
		const struct process *process = table_process(&f->table, sample.pid);
		int64_t renewed = (int64_t)map_get(&f->survey.new_images, (uint32_t)sample.pid);
		next[i].marked = process && (renewed <= f->latest || renewed > next[i].time);
		if (next[i].marked)
			vec_push(&trials, (struct trial){ &next[i], process });
	}
	return trials;
}

void rehearsal_consider(struct folder *f)
{
	struct rehearsal *r = &f->rehearsal;
	uint64_t asked = modules_questions(f->modules);
	r->loss += (asked - r->questions) * SAMPLES_A_QUESTION;
	r->loss -= r->loss > 0;
	r->questions = asked;
	if (r->loss < QUESTIONS_TO_BEGIN * SAMPLES_A_QUESTION || !f->can_unwind)
		return;
	trial_list trials = choose(f);
	while (trials.count) {
		size_t kept = 0;
		vec_each(trial, &trials)
			if (advance(f, trial))
				trials.items[kept++] = *trial;
		trials.count = kept;
		ask(f, &trials);
	}
	vec_free(&trials);
	*r = (struct rehearsal){ modules_questions(f->modules) };
}
