#include "base/mem.h"
#include "symbols/cfi_code.h"
#include "symbols/cfi_reduce.h"

#define MAX_STEPS 4096
#define MAX_TARGETS 256
#define MAX_PENDING 32
#define MAX_RUN_BYTES 256
#define MAX_CORRECTION_STEPS 32

static const struct trace_value lost = { .how = CFI_LOST };

static struct trace_value plus(struct trace_value value, int64_t offset)
{
	if (offset &&
	    (value.how != CFI_VALUE || __builtin_add_overflow(value.offset, offset, &value.offset)))
		return lost;
	return value;
}

static bool same_value(struct trace_value a, struct trace_value b)
{
	return a.how != CFI_LOST && a.how == b.how && a.base == b.base && a.offset == b.offset;
}

static size_t find_store(const struct trace *trace, struct trace_value address)
{
	size_t at = 0;
	while (at < trace->store_count && !same_value(trace->stores[at].address, address))
		at++;
	return at;
}

void trace_forget(struct trace *trace, unsigned target)
{
	trace->registers[target] = lost;
}

void trace_add(struct trace *trace, unsigned target, unsigned source, int64_t offset)
{
	trace->registers[target] = plus(trace->registers[source], offset);
}

static struct trace_value load(const struct trace *trace, struct trace_value address)
{
	size_t at = find_store(trace, address);
	address.how = address.how == CFI_VALUE ? CFI_LOAD : CFI_LOST;
	return at < trace->store_count ? trace->stores[at].value : address;
}

void trace_load(struct trace *trace, unsigned target, unsigned base, int64_t offset)
{
	trace->registers[target] = load(trace, plus(trace->registers[base], offset));
}

void trace_store(struct trace *trace, unsigned source, unsigned base, int64_t offset)
{
	struct trace_value address = plus(trace->registers[base], offset);
	size_t at = find_store(trace, address);
	if (address.how != CFI_VALUE)
		return;
	if (at == TRACE_MAX_STORES) {
		trace->overflowed = true;
		return;
	}
	trace->stores[at].address = address;
	trace->stores[at].value = trace->registers[source];
	trace->store_count = MAX(trace->store_count, at + 1);
}

static void begin(struct trace *trace, uint64_t pc)
{
	*trace = (struct trace){ .pc = pc };
	for (unsigned i = 0; i < CFI_REGISTERS; i++)
		trace->registers[i] = (struct trace_value){ .how = CFI_VALUE, .base = i };
}

static void return_from_call(const struct code_ops *ops, const struct code *code,
			     struct trace *trace)
{
	for (unsigned i = 0; i < CFI_REGISTERS; i++)
		if (i != ops->sp && !(ops->callee_saved >> i & 1))
			trace_forget(trace, i);
	struct trace_value sp = trace->registers[ops->sp], *last = &trace->last_call;
	if (ops->may_start_function(code, trace->pc) &&
	    (last->how != sp.how || last->base != sp.base || last->offset < sp.offset))
		*last = sp;
}

static void to_place(struct cfi_place *place, struct trace_value value, struct trace_value cfa)
{
	if (value.how == CFI_LOAD && value.base == cfa.base)
		cfi_place_set(place, CFI_LOAD, CFI_CFA, (int64_t)value.offset - cfa.offset);
	else if (value.how != CFI_LOST)
		cfi_place_set(place, value.how, value.base, value.offset);
}

static bool to_rule(const struct code_ops *ops, const struct trace *trace, struct cfi_rule *out)
{
	struct trace_value cfa = trace->registers[ops->sp];
	// A call that never returns leads into the next function. That one then seems to return
	// with the stack just as it was at the call.
	if (cfa.how != CFI_VALUE || trace->overflowed || same_value(plus(trace->last_call, 8), cfa))
		return false;
	struct cfi_rule rule = { .method = CFI_TRACED,
				 .cfa_base = cfa.base,
				 .cfa_offset = cfa.offset };
	to_place(&rule.return_address, trace->registers[TRACE_RETURN], cfa);
	if (rule.return_address.how == CFI_LOST || (cfa.base == ops->sp && cfa.offset < 0))
		return false;
	for (uint32_t left = ops->callee_saved; left; left &= left - 1) {
		unsigned number = __builtin_ctz(left);
		struct trace_value intact = { .how = CFI_VALUE, .base = number };
		if (same_value(trace->registers[number], intact))
			continue;
		rule.saved[rule.saved_count].target = number;
		to_place(&rule.saved[rule.saved_count++], trace->registers[number], cfa);
	}
	*out = rule;
	return true;
}

struct targets {
	uint64_t seen[MAX_TARGETS];
	size_t count;
};

static bool is_new_target(struct targets *targets, uint64_t address)
{
	for (size_t i = 0; i < targets->count; i++)
		if (targets->seen[i] == address)
			return false;
	if (targets->count == MAX_TARGETS)
		return false;
	targets->seen[targets->count++] = address;
	return true;
}

bool trace_to_return(const struct code_ops *ops, const struct code *code, uint64_t address,
		     bool returning, struct cfi_rule *out)
{
	struct trace trace, pending[MAX_PENDING];
	struct targets targets;
	targets.count = 0; // Clearing all of it would cost more than most traces do.
	size_t pending_count = 0;
	begin(&trace, address + returning);
	if (returning)
		return_from_call(ops, code, &trace);
	for (int steps = 0; steps < MAX_STEPS; steps++) {
		uint64_t target = 0;
		enum trace_flow flow = ops->step(code, &trace, &target);
		if (flow == FLOW_RETURN && to_rule(ops, &trace, out))
			return true;
		if (flow == FLOW_CALL) {
			return_from_call(ops, code, &trace);
		} else if (flow == FLOW_BRANCH) {
			if (pending_count < MAX_PENDING && is_new_target(&targets, target)) {
				pending[pending_count] = trace;
				pending[pending_count++].pc = target;
			}
		} else if (flow == FLOW_JUMP && is_new_target(&targets, target)) {
			trace.pc = target;
		} else if (flow != FLOW_NEXT) {
			if (!pending_count)
				break;
			trace = pending[--pending_count];
		}
	}
	return false;
}

static bool is_frameless(const struct code_ops *ops, const struct cfi_rule *rule)
{
	return rule->cfa_base == ops->sp && !rule->cfa_offset && !rule->saved_count &&
	       rule->return_address.how == CFI_VALUE;
}

static struct trace_value from_place(const struct trace *trace, struct cfi_place place)
{
	struct trace_value value = plus(trace->registers[place.base], 8 * (int64_t)place.words);
	return place.how == CFI_VALUE ? value : place.how == CFI_LOAD ? load(trace, value) : lost;
}

// Returns from where the trace has got to, as a table's rule for that place says.
static bool return_by_rule(const struct code_ops *ops, struct trace *trace,
			   const struct cfi_rule *rule)
{
	trace_add(trace, CFI_CFA, rule->cfa_base, rule->cfa_offset);
	struct trace before = *trace;
	trace->registers[ops->sp] = before.registers[CFI_CFA];
	trace->registers[TRACE_RETURN] = from_place(&before, rule->return_address);
	for (size_t i = 0; i < rule->saved_count; i++)
		trace->registers[rule->saved[i].target] = from_place(&before, rule->saved[i]);
	return rule->method == CFI_TABLE && !rule->flags && !rule->cfa_loads && !rule->cfa_scale;
}

// A table that lags shows no frame until the prologue is over, and shows one through the epilogue.
// So this follows straight code until it returns, or comes to a place where the table has changed.
static bool run_past_lag(const struct code_ops *ops, const struct code *code, struct trace *trace,
			 bool frameless, trace_table *table, void *context)
{
	struct trace_value first_sp = trace->registers[ops->sp];
	for (int steps = 0; steps < MAX_CORRECTION_STEPS; steps++) {
		uint64_t target = 0;
		struct cfi_rule later;
		enum trace_flow flow = ops->step(code, trace, &target);
		if (flow == FLOW_RETURN)
			return !trace->left_by_jump ||
			       !same_value(trace->registers[ops->sp], first_sp);
		if (flow == FLOW_JUMP)
			trace->pc = target;
		else if (flow != FLOW_NEXT)
			break;
		if ((frameless || flow == FLOW_JUMP) && table(context, trace->pc, &later) &&
		    is_frameless(ops, &later) != frameless)
			return return_by_rule(ops, trace, &later);
	}
	return false;
}

void trace_correct(const struct code_ops *ops, const struct code *code, uint64_t address,
		   trace_table *table, void *context, struct cfi_rule *rule)
{
	struct trace trace;
	begin(&trace, address);
	if (rule->method == CFI_TABLE && !rule->flags &&
	    run_past_lag(ops, code, &trace, is_frameless(ops, rule), table, context) &&
	    to_rule(ops, &trace, rule))
		rule->method = CFI_TABLE;
}

bool trace_runs_into(const struct code_ops *ops, const struct code *code, uint64_t start,
		     uint64_t address)
{
	if (address - start > MAX_RUN_BYTES)
		return false;
	struct trace trace;
	begin(&trace, start);
	for (uint64_t target;;) {
		enum trace_flow flow = ops->step(code, &trace, &target);
		if (trace.pc > address)
			return true;
		if (flow > FLOW_BRANCH)
			return false;
	}
}
