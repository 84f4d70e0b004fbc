#include "symbols/cfi_reduce.h"

#include <dwarf.h>

#include "base/mem.h"

#define NO_REGISTER 0xff

// A DWARF expression's value, with the registers left as unknowns: base + index * scale + offset,
// or with `loads`, what is stored there plus the addend. Arithmetic wraps.
struct term {
	uint8_t base, index, scale;
	bool loads;
	uint64_t offset, addend;
};

struct evaluation {
	unsigned machine;
	uint64_t address;
	struct term stack[8];
	size_t depth;
	bool is_value; // Not the address of the value.
};

static struct term constant(uint64_t value)
{
	return (struct term){ .base = NO_REGISTER, .offset = value };
}

static bool is_constant(const struct term *term)
{
	return term->base == NO_REGISTER && !term->scale && !term->loads;
}

static bool push(struct evaluation *e, struct term term)
{
	if (e->depth == ARRAY_SIZE(e->stack))
		return false;
	e->stack[e->depth++] = term;
	return true;
}

static bool push_register(struct evaluation *e, uint64_t number, uint64_t offset)
{
	// PLT entries test the low bits of the program counter, which loading does not change.
	if (e->machine == EM_X86_64 && number == CFI_X86_PC)
		return push(e, constant(e->address + offset));
	return number < CFI_REGISTERS && push(e, (struct term){ .base = number, .offset = offset });
}

static bool add(struct term *sum, struct term other)
{
	if (is_constant(sum)) {
		struct term first = *sum;
		*sum = other;
		other = first;
	}
	if (is_constant(&other)) {
		*(sum->loads ? &sum->addend : &sum->offset) += other.offset;
		return true;
	}
	if (sum->loads || sum->scale || other.loads || other.base != NO_REGISTER)
		return false;
	sum->index = other.index;
	sum->scale = other.scale;
	sum->offset += other.offset;
	return true;
}

static bool multiply(struct term *term, uint64_t factor)
{
	if (is_constant(term)) {
		term->offset *= factor;
		return true;
	}
	if (term->loads || term->scale || term->base >= CFI_REGISTERS || !factor || factor > 255)
		return false;
	*term = (struct term){ .base = NO_REGISTER,
			       .index = term->base,
			       .scale = factor,
			       .offset = term->offset * factor };
	return true;
}

static bool combine(struct evaluation *e, unsigned operation)
{
	if (e->depth < 2)
		return false;
	struct term right = e->stack[--e->depth], *left = &e->stack[e->depth - 1];
	if (operation == DW_OP_plus)
		return add(left, right);
	if (!is_constant(&right))
		return false;
	switch (operation) {
	case DW_OP_minus:
		return add(left, constant(-right.offset));
	case DW_OP_mul:
		return multiply(left, right.offset);
	case DW_OP_shl:
		return right.offset < 64 && multiply(left, UINT64_C(1) << right.offset);
	case DW_OP_and:
		left->offset &= right.offset;
		return is_constant(left);
	case DW_OP_ge:
		left->offset = (int64_t)left->offset >= (int64_t)right.offset;
		return is_constant(left);
	default:
		return false;
	}
}

static bool apply(struct evaluation *e, const Dwarf_Op *op)
{
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		return push(e, constant(op->atom - DW_OP_lit0));
	if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		return push(e, constant(op->number));
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return push_register(e, op->atom - DW_OP_breg0, op->number);
	struct term *top = e->depth ? &e->stack[e->depth - 1] : NULL;
	switch (op->atom) {
	case DW_OP_bregx:
		return push_register(e, op->number, op->number2);
	case DW_OP_regx:
		e->is_value = true;
		return push_register(e, op->number, 0);
	case DW_OP_call_frame_cfa:
		return push(e, (struct term){ .base = CFI_CFA });
	case DW_OP_stack_value:
		e->is_value = true;
		return true;
	case DW_OP_plus_uconst:
		return top && add(top, constant(op->number));
	case DW_OP_deref:
		if (!top || top->loads)
			return false;
		top->loads = true;
		return true;
	default:
		return combine(e, op->atom);
	}
}

// The result, which always has a base; or NULL.
static const struct term *evaluate(struct evaluation *e, const Dwarf_Op *ops, size_t count)
{
	e->depth = 0;
	e->is_value = false;
	for (size_t i = 0; i < count; i++)
		if (!apply(e, &ops[i]))
			return NULL;
	return e->depth && e->stack[e->depth - 1].base != NO_REGISTER ? &e->stack[e->depth - 1]
								      : NULL;
}

static bool reduce_cfa(struct evaluation *e, Dwarf_Frame *row, struct cfi_rule *out)
{
	Dwarf_Op *ops;
	size_t count;
	const struct term *cfa =
		dwarf_frame_cfa(row, &ops, &count) ? NULL : evaluate(e, ops, count);
	if (!cfa || cfa->base == CFI_CFA)
		return false;
	out->cfa_base = cfa->base;
	out->cfa_index = cfa->index;
	out->cfa_scale = cfa->scale;
	out->cfa_loads = cfa->loads;
	out->cfa_offset = (int32_t)cfa->offset;
	out->cfa_addend = (int32_t)cfa->addend;
	return out->cfa_offset == (int64_t)cfa->offset && out->cfa_addend == (int64_t)cfa->addend;
}

bool cfi_place_set(struct cfi_place *place, enum cfi_how how, unsigned base, int64_t offset)
{
	if (offset % 8 || offset / 8 < INT16_MIN || offset / 8 > INT16_MAX)
		return false;
	place->how = how;
	place->base = base;
	place->words = (int16_t)(offset / 8);
	return true;
}

enum column { COLUMN_UNDEFINED, COLUMN_INTACT, COLUMN_PLACED };

static enum column reduce_column(struct evaluation *e, Dwarf_Frame *row, int number,
				 struct cfi_place *place)
{
	Dwarf_Op room[3], *ops;
	size_t count;
	if (dwarf_frame_register(row, number, room, &ops, &count))
		return COLUMN_PLACED;
	if (!count)
		return ops ? COLUMN_UNDEFINED : COLUMN_INTACT;
	const struct term *term = evaluate(e, ops, count);
	if (term && !term->scale && (!term->loads || (e->is_value && !term->addend)))
		cfi_place_set(place, e->is_value && !term->loads ? CFI_VALUE : CFI_LOAD, term->base,
			      (int64_t)term->offset);
	return COLUMN_PLACED;
}

static void reduce_saved(struct evaluation *e, Dwarf_Frame *row, struct cfi_rule *out)
{
	int sp = e->machine == EM_X86_64 ? CFI_X86_SP : CFI_ARM64_SP;
	// Only longjmp() and its like give the stack pointer a place other than the CFA.
	uint32_t wanted = 1U << sp |
			  (e->machine == EM_X86_64 ? CFI_X86_CALLEE_SAVED : CFI_ARM64_CALLEE_SAVED);
	for (; wanted && out->saved_count < CFI_MAX_SAVED; wanted &= wanted - 1) {
		int number = __builtin_ctz(wanted);
		struct cfi_place place = { .target = number };
		// libdw calls an untouched rbx undefined, so that has to count as intact.
		if (reduce_column(e, row, number, &place) != COLUMN_PLACED)
			continue;
		if (number != sp || place.how != CFI_VALUE || place.base != CFI_CFA || place.words)
			out->saved[out->saved_count++] = place;
	}
}

// glibc's lazy resolver for arm64 leaves out of its CFA the pair that the PLT pushed, and so has
// its return address above its own frame.
static void include_plt_push(struct cfi_rule *rule)
{
	struct cfi_place *address = &rule->return_address;
	if (address->how != CFI_LOAD || address->base != CFI_CFA || address->words != 1 ||
	    rule->saved_count || rule->cfa_offset > INT32_MAX - 16)
		return;
	rule->cfa_offset += 16;
	address->words = -1;
}

bool cfi_reduce(Dwarf_Frame *row, unsigned machine, uint64_t address, struct cfi_rule *out)
{
	struct evaluation e = { .machine = machine, .address = address };
	bool interrupts = false;
	int column = dwarf_frame_info(row, NULL, NULL, &interrupts);
	if (column < 0 || column >= CFI_REGISTERS)
		return false;
	enum column found = reduce_column(&e, row, column, &out->return_address);
	// A column that the ABI does not preserve also reads as undefined when it is untouched.
	if (found == COLUMN_UNDEFINED && (machine == EM_X86_64 || column == CFI_ARM64_LR)) {
		out->method = CFI_ROOT;
		return true;
	}
	if (found != COLUMN_PLACED && machine == EM_AARCH64)
		cfi_place_set(&out->return_address, CFI_VALUE, column, 0);
	if (out->return_address.how == CFI_LOST || !reduce_cfa(&e, row, out))
		return false;
	reduce_saved(&e, row, out);
	if (machine == EM_AARCH64)
		include_plt_push(out);
	out->method = CFI_TABLE;
	out->flags = interrupts ? CFI_INTERRUPTS : 0;
	return true;
}
