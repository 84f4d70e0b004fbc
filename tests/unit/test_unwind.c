// The unwinder on stacks that are laid out by hand, for what real programs cannot be made to do on
// demand: copies that end, other stacks, and nonsense.

#include "unit.h"

#include "base/mem.h"
#include "unwind/unwind.h"

#define SP 0x7000
#define AT(word) (SP + 8 * (word))

// Each kind of code has 0x100 bytes, and in its upper half every byte ends a call.
enum { JIT = 0x100, BARE = 0x200, FRAMED = 0x300, ROOT = 0x400, UNTABLED = 0x500, NOWHERE = 0x900 };
#define CALL(code) ((code) + 0x81)

static enum unwind_place look_up(void *context, uint64_t address, const struct cfi_rule **out)
{
	static const struct cfi_place below_cfa = { .how = CFI_LOAD, .base = CFI_CFA, .words = -1 };
	struct cfi_rule *rule = context;
	*rule = (struct cfi_rule){ .flags = address & 0x80 ? CFI_ENDS_CALL : 0,
				   .return_address = below_cfa };
	*out = rule;
	switch (address & ~0xffULL) {
	case JIT:
		return UNWIND_NO_RULE;
	case BARE: // One word of its own, and no frame pointer.
		rule->method = CFI_TABLE;
		rule->cfa_base = CFI_X86_SP;
		rule->cfa_offset = 16;
		return UNWIND_RULE;
	case FRAMED:
		rule->method = CFI_TABLE;
		rule->cfa_base = CFI_X86_FP;
		rule->cfa_offset = 16;
		rule->saved[rule->saved_count++] =
			(struct cfi_place){ CFI_X86_FP, CFI_LOAD, CFI_CFA, -2 };
		return UNWIND_RULE;
	case ROOT:
		rule->method = CFI_ROOT;
		return UNWIND_RULE;
	case UNTABLED:
		return UNWIND_RULE;
	default:
		return UNWIND_UNMAPPED;
	}
}

static const struct walk_case {
	const char *name;
	uint64_t pc, fp, stack[8];
	size_t words;
	uint64_t chain[6], callers[4]; // Both end at a zero.
	enum unwind_end end;
} cases[] = {
	{ "tables, then JIT code, then tables",
	  BARE,
	  AT(2),
	  { 0, CALL(JIT), 0, CALL(BARE), 0, CALL(ROOT) },
	  6,
	  .callers = { CALL(JIT), CALL(BARE), CALL(ROOT) },
	  .end = UNWIND_ROOT },
	{ "the last word is the last that is needed",
	  BARE,
	  0,
	  { 0, CALL(ROOT) },
	  2,
	  .callers = { CALL(ROOT) },
	  .end = UNWIND_ROOT },
	{ "one word short", BARE, 0, { 0, CALL(ROOT) }, 1, .end = UNWIND_COPY_ENDED },
	{ "no copy", BARE, .end = UNWIND_COPY_ENDED },
	{ "a return to nowhere", BARE, 0, { 0, CALL(NOWHERE) }, 2, .end = UNWIND_STUCK },
	{ "a null frame pointer is no root", JIT, 0, { 0, CALL(ROOT) }, 2, .end = UNWIND_STUCK },
	{ "a frame pointer to a function pointer",
	  UNTABLED,
	  AT(0),
	  { 0, ROOT + 1 },
	  2,
	  .end = UNWIND_STUCK },
	{ "a record that points at itself",
	  JIT,
	  AT(0),
	  { AT(0), CALL(JIT) },
	  2,
	  .end = UNWIND_STUCK },
	{ "two records in a loop",
	  JIT,
	  AT(0),
	  { AT(2), CALL(JIT), AT(0), CALL(JIT) },
	  4,
	  .callers = { CALL(JIT), CALL(JIT) },
	  .end = UNWIND_STUCK },
	{ "more frames than room",
	  BARE,
	  0,
	  { 0, CALL(BARE), 0, CALL(BARE), 0, CALL(BARE), 0, CALL(BARE) },
	  8,
	  .callers = { CALL(BARE), CALL(BARE), CALL(BARE) },
	  .end = UNWIND_TOO_DEEP },
	{ "the kernel's chain goes on past the copy",
	  FRAMED,
	  AT(0),
	  { AT(99), CALL(JIT) },
	  2,
	  { FRAMED, CALL(JIT), CALL(FRAMED), CALL(ROOT) },
	  { CALL(JIT), CALL(FRAMED), CALL(ROOT) },
	  UNWIND_ROOT },
	{ "and onto a lower stack",
	  UNTABLED,
	  0x1000,
	  { 0 },
	  1,
	  { UNTABLED, CALL(ROOT) },
	  { CALL(ROOT) },
	  UNWIND_ROOT },
	{ "but not past a function without a frame pointer",
	  FRAMED,
	  AT(0),
	  { AT(99), CALL(JIT) },
	  2,
	  { FRAMED, CALL(JIT), CALL(BARE), CALL(ROOT) },
	  { CALL(JIT), CALL(BARE) },
	  UNWIND_COPY_ENDED },
	{ "nor if it took another way",
	  FRAMED,
	  AT(0),
	  { AT(99), CALL(JIT) },
	  2,
	  { FRAMED, CALL(FRAMED), CALL(ROOT) },
	  { CALL(JIT) },
	  UNWIND_COPY_ENDED },
};

static size_t count_until_zero(const uint64_t *values)
{
	size_t count = 0;
	while (values[count])
		count++;
	return count;
}

TEST(each_stack_ends_where_and_how_it_should)
{
	for (const struct walk_case *c = cases; c < cases + ARRAY_SIZE(cases); c++) {
		uint64_t registers[] = { c->fp, SP, c->pc }, found[4];
		SCOPED(mem_release) uint8_t *stack = mem_copy(c->stack, 8 * c->words);
		struct unwind_input input = { .arch = UNWIND_X86_64,
					      .register_mask = 7 << 6,
					      .registers = (const uint8_t *)registers,
					      .stack = stack,
					      .stack_size = 8 * c->words,
					      .chain = (const uint8_t *)c->chain,
					      .chain_count = count_until_zero(c->chain) };
		struct cfi_rule rule;
		size_t count;
		enum unwind_end end =
			unwind_stack(&input, look_up, &rule, found, ARRAY_SIZE(found), &count);
		bool right = count == 1 + count_until_zero(c->callers) && found[0] == c->pc;
		for (size_t i = 1; right && i < count; i++)
			right = found[i] == c->callers[i - 1] - 1;
		if (!right || end != c->end)
			fail_msg("%s: ending %d after %zu frames", c->name, end, count);
	}
}

TEST(a_sample_without_registers_gives_no_frames)
{
	uint64_t found[1];
	size_t count = 1;
	assert_int_equal(unwind_stack(&(struct unwind_input){ 0 }, look_up, NULL, found, 1, &count),
			 UNWIND_STUCK);
	assert_int_equal(count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_stack_ends_where_and_how_it_should),
		cmocka_unit_test(a_sample_without_registers_gives_no_frames),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
