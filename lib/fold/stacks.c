// Turns what a sample holds (a call chain, a stack copy, or just an address) into a stack.
#include "base/text.h"
#include "fold/state.h"

#define KERNEL_CHAIN_LIMIT 127 // The default of kernel.perf_event_max_stack.
#define X86_BEFORE_PC 0xff // In perf's mask of registers.
#define LOWEST_RANDOM_ADDRESS (UINT64_C(1) << 40)

struct run {
	const uint8_t *addresses; // u64 each, innermost first.
	size_t count;
};

struct walk {
	struct folder *f;
	struct process *process; // Or NULL.
	struct mapping *last;
	bool want_rule; // The stack is unwound.
	size_t count; // Of f->resolved.
	// After those come the places that the unwinder has asked about, as in f->asked. They hold
	// unless something has been looked up since, which can change a site or a binding.
	size_t asked;
	bool looked_up;
	bool truncated;
	bool foreign; // Some frame is.
	struct runtime_sample for_runtimes;
};

static struct run deferred_run(const struct folder *f, uint64_t cookie)
{
	const uint8_t *record = map_get_pointer(&f->survey.deferred, cookie);
	struct perf_deferred_chain chain;
	if (!record || !perf_decode_deferred_chain(record, &chain))
		return (struct run){ 0 };
	size_t marks = chain.chain_count && load_u64(chain.chain, 0) >= PERF_CONTEXT_MAX;
	return (struct run){ chain.chain + 8 * marks, chain.chain_count - marks };
}

// Marks in a chain say whose the following addresses are.
static void split_chain(struct walk *w, const struct perf_sample *sample, struct run *kernel,
			struct run *user)
{
	struct run *run = sample->mode == PERF_RECORD_MISC_KERNEL ? kernel : user;
	for (size_t i = 0, count = sample->chain_count; i < count; i++) {
		size_t start = i;
		while (i < count && load_u64(sample->chain, i) < PERF_CONTEXT_MAX)
			i++;
		if (run && i > start)
			*run = (struct run){ sample->chain + 8 * start, i - start };
		if (i == count)
			return;
		uint64_t word = load_u64(sample->chain, i);
		if (word == CONTEXT_USER_DEFERRED && i + 1 < count) {
			*user = deferred_run(w->f, load_u64(sample->chain, i + 1));
			w->truncated = !user->count;
			return;
		}
		run = word == PERF_CONTEXT_KERNEL ? kernel
		      : word == PERF_CONTEXT_USER ? user
						  : NULL;
		run = run && run->count ? NULL : run;
	}
}

static struct witness witness_of(const struct folder *f, const struct process *process,
				 const struct mapping *mapping)
{
	struct witness witness = { table_living_tid(&f->table, process), 0, mapping->start,
				   mapping->end, folder_unix_time(f, mapping->binding.time) };
	witness.seen = folder_unix_time(f, f->latest);
	if (f->same_host && mapping->binding.retry_round <= f->round)
		witness.ancestor = table_living_ancestor(&f->table, process);
	return witness;
}

struct site *stacks_look_up(struct folder *f, const struct process *process,
			    struct mapping *mapping, uint64_t offset, bool want_rule)
{
	struct witness witness = witness_of(f, process, mapping);
	struct binding *binding = &mapping->binding;
	struct site *site = modules_look_up(f->modules, binding, &witness, offset, want_rule);
	return f->options.names_only ? frames_share_site(&binding->module->sites, offset, site)
				     : site;
}

bool stacks_find_symbol(struct runtime_host *host, struct process *process, struct mapping *mapping,
			const char *name, uint64_t *address)
{
	struct folder *f = (void *)((char *)host - offsetof(struct folder, runtimes.host));
	struct witness witness = witness_of(f, process, mapping);
	uint64_t bias, linked = modules_find_symbol(f->modules, &mapping->binding, &witness, name);
	const struct module *module = mapping->binding.module;
	if (!linked ||
	    !binary_load_bias(module->segments.items, module->segments.count, mapping->start,
			      mapping->end - mapping->start, mapping->offset, &bias))
		return false;
	*address = linked + bias;
	return true;
}

// NULL if nothing maps the address. Otherwise w->last is its mapping.
static inline struct site *resolve(struct walk *w, uint64_t address)
{
	struct mapping *mapping = w->last;
	if (!mapping || address < mapping->start || address >= mapping->end)
		mapping = w->process ? space_find(w->process->space, address) : NULL;
	if (!mapping)
		return NULL;
	w->last = mapping;
	uint64_t offset = address - mapping->start + mapping->offset;
	struct site *site = binding_site(&mapping->binding, w->f->round, offset, w->want_rule);
	w->looked_up |= !site;
	return site ? site : stacks_look_up(w->f, w->process, mapping, offset, w->want_rule);
}

static bool is_foreign(const struct mapping *mapping)
{
	return !mapping->binding.module->segments.count;
}

static inline struct resolved resolve_frame(struct walk *w, uint64_t address)
{
	struct resolved frame = { .site = resolve(w, address) };
	if (frame.site) {
		frame.sites = &w->last->binding.module->sites;
		frame.foreign = is_foreign(w->last);
	}
	return frame;
}

static enum unwind_place find_rule(void *context, uint64_t address, const struct cfi_rule **rule)
{
	struct walk *w = context;
	struct resolved frame = resolve_frame(w, address);
	if (w->asked < FOLD_MAX_ADDRESSES) {
		w->f->resolved[w->count + w->asked] = frame;
		w->f->asked[w->asked++] = address;
	}
	const struct site *site = frame.site;
	*rule = site ? site->rule : NULL;
	return !site ? UNWIND_UNMAPPED : site->rule ? UNWIND_RULE : UNWIND_NO_RULE;
}

static enum unwind_advice guide(void *context, size_t index, struct frame *frame,
				const struct machine *machine)
{
	struct walk *w = context;
	if (!resolve(w, w->f->addresses[index]) || !is_foreign(w->last))
		return UNWIND_NO_ADVICE;
	w->looked_up = true; // A runtime may ask for symbols.
	return runtimes_step(&w->f->runtimes, &w->for_runtimes, index, frame, machine);
}

// A return address less one lies within the call, and so in the right function and line.
static size_t copy_run(struct run run, uint64_t *out)
{
	size_t count = MIN(run.count, FOLD_MAX_ADDRESSES);
	for (size_t i = 0; i < count; i++)
		out[i] = load_u64(run.addresses, i) - (i > 0);
	return count;
}

static void add_kernel(struct walk *w, const struct perf_sample *sample, struct run run)
{
	struct folder *f = w->f;
	size_t count = copy_run(run, f->addresses);
	if (!count && sample->mode == PERF_RECORD_MISC_KERNEL && sample->has_ip)
		f->addresses[count++] = sample->ip;
	for (size_t i = 0; i < count; i++)
		f->resolved[w->count++] =
			(struct resolved){ &f->kernel.sites,
					   kernel_site(&f->kernel, f->addresses[i]), FRAME_KERNEL };
}

// Whether the name of one of the frames so far has this in it.
static bool has_frame(const struct walk *w, const char *part)
{
	for (size_t i = 0; i < w->count; i++) {
		const struct resolved *frame = &w->f->resolved[i];
		uint32_t name = frame->site->frames[0].name;
		if (name && strstr(strtab_text(&frame->sites->texts, name), part))
			return true;
	}
	return false;
}

// Until execve() returns, the user's registers are those of the program that it has replaced.
static bool is_in_exec(struct walk *w, const struct perf_sample *sample)
{
	if (!w->process || !w->process->in_exec)
		return false;
	if (has_frame(w, "execve"))
		return true;
	if (sample->mode == PERF_RECORD_MISC_USER)
		w->process->in_exec = false;
	return false;
}

static size_t unwind(struct walk *w, const struct stack_request *request, struct run chain)
{
	const struct perf_sample *sample = request->sample;
	bool in_kernel = sample->mode == PERF_RECORD_MISC_KERNEL;
	if (in_kernel && !sample->stack_size && request->thread && request->thread->exited)
		return 0; // It has given up its memory, and has only a kernel stack.
	struct unwind_input input = { .arch = w->f->arch,
				      .register_mask = sample->register_mask,
				      .registers = sample->registers,
				      .stack = sample->stack,
				      .stack_size = sample->stack_size,
				      .chain = chain.addresses,
				      .chain_count = chain.count,
				      .in_kernel = in_kernel,
				      .guide = guide,
				      .positions = w->f->positions };
	size_t count = 0;
	w->want_rule = true;
	w->asked = 0;
	w->truncated = unwind_stack(&input, find_rule, w, w->f->addresses, FOLD_MAX_ADDRESSES,
				    &count) != UNWIND_ROOT;
	return count;
}

// Early in the trap of a uprobe, the program counter is one past the breakpoint, and so past an
// instruction that has not run.
static size_t unwind_past_probe(struct walk *w, const struct stack_request *request,
				struct run chain)
{
	struct perf_sample sample = *request->sample;
	size_t count = unwind(w, request, chain);
	if (!w->truncated || w->f->arch != UNWIND_X86_64 || !has_frame(w, "exc_int3"))
		return count;
	uint64_t registers[64] = { 0 };
	memcpy(registers, sample.registers, 8 * (size_t)__builtin_popcountll(sample.register_mask));
	registers[__builtin_popcountll(sample.register_mask & X86_BEFORE_PC)]--;
	sample.registers = (const uint8_t *)registers;
	struct stack_request earlier = *request;
	earlier.sample = &sample;
	size_t again = unwind(w, &earlier, chain);
	return w->truncated ? unwind(w, request, chain) : again;
}

static size_t user_addresses(struct walk *w, const struct stack_request *request, struct run chain)
{
	const struct perf_sample *sample = request->sample;
	uint64_t *out = w->f->addresses;
	if (sample->has_copy && w->f->can_unwind && sample->register_abi == PERF_SAMPLE_REGS_ABI_64)
		return unwind_past_probe(w, request, chain);
	w->truncated |= sample->has_copy; // Nothing says that this code keeps frame pointers.
	w->truncated |=
		w->count + chain.count == KERNEL_CHAIN_LIMIT || chain.count > FOLD_MAX_ADDRESSES;
	size_t count = copy_run(chain, out);
	if (!count && sample->mode != PERF_RECORD_MISC_KERNEL && sample->has_ip)
		out[count++] = sample->ip;
	if (sample->call_count) {
		if (!count)
			out[0] = load_u64(sample->calls, 1);
		count = 1;
		for (size_t i = 0; i < sample->call_count && count < FOLD_MAX_ADDRESSES; i++)
			out[count++] = load_u64(sample->calls, 3 * i);
	}
	return count;
}

// Two programs at fixed addresses overlap, so only a randomly placed frame shows which one this is.
static bool fits_process(const struct walk *w, size_t count)
{
	const uint64_t *addresses = w->f->addresses;
	if (!space_find(w->process->space, addresses[0]))
		return false;
	for (size_t i = 0; i < count; i++)
		if (addresses[i] >= LOWEST_RANDOM_ADDRESS &&
		    space_find(w->process->space, addresses[i]))
			return true;
	return false;
}

static void add_user(struct walk *w, size_t count)
{
	size_t start = w->count, known = start + !!count;
	for (size_t i = 0; i < count; i++) {
		struct resolved *frame = &w->f->resolved[w->count++];
		if (w->looked_up || i >= w->asked || w->f->asked[i] != w->f->addresses[i])
			*frame = resolve_frame(w, w->f->addresses[i]);
		if (!frame->site)
			continue;
		w->foreign |= frame->foreign;
		known = w->count;
	}
	// Beyond the last mapped address, a walk by frame pointers has only read rubbish.
	w->truncated |= known < w->count;
	w->count = known;
}

static void offer_to_runtimes(struct walk *w, size_t start)
{
	struct folder *f = w->f;
	struct runtime_stack stack = { .frames = f->resolved + start,
				       .count = w->count - start,
				       .capacity = ARRAY_SIZE(f->resolved) - start,
				       .truncated = w->truncated,
				       .addresses = f->addresses,
				       .places = w->want_rule ? f->positions : NULL };
	runtimes_rewrite(&f->runtimes, &w->for_runtimes, &stack);
	w->count = start + stack.count;
	w->truncated = stack.truncated;
}

struct stack_result stacks_fold(struct folder *f, const struct stack_request *request)
{
	const struct perf_sample *sample = request->sample;
	if (sample->mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    sample->mode == PERF_RECORD_MISC_GUEST_USER)
		return (struct stack_result){ frames_marker(f, 0, "[guest]") };
	if (sample->mode == PERF_RECORD_MISC_HYPERVISOR)
		return (struct stack_result){ frames_marker(f, 0, "[hypervisor]") };

	struct walk w = { f, request->thread ? request->thread->process : NULL };
	w.for_runtimes = (struct runtime_sample){ sample, w.process, request->time };
	struct stack_result result = { 0 };
	struct run kernel = { 0 }, user = { 0 };
	split_chain(&w, sample, &kernel, &user);
	add_kernel(&w, sample, kernel);
	size_t count = is_in_exec(&w, sample) ? 0 : user_addresses(&w, request, user);
	if (count && w.process && request->doubtful && !fits_process(&w, count)) {
		result.belies_process = true;
		w.process = NULL;
		w.last = NULL;
		w.asked = 0;
	}
	size_t kernel_count = w.count;
	add_user(&w, count);
	if (count && w.process && (w.foreign || sample->has_runtime_section))
		offer_to_runtimes(&w, kernel_count);
	result.stack = w.count ? frames_stack(f, f->resolved, w.count, w.truncated)
			       : frames_marker(f, 0, "[no stack]");
	return result;
}
