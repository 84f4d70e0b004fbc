// Any registers, stack and valid rules, as a subverted parser could give: the walk stays within its
// input and ends.
#include "base/cursor.h"
#include "base/mem.h"
#include "unwind/unwind.h"

#define RULES 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum unwind_place look_up(void *context, uint64_t address, const struct cfi_rule **rule)
{
	*rule = (const struct cfi_rule *)context + address % RULES;
	if (address >> 63)
		return UNWIND_UNMAPPED;
	return cfi_rule_is_valid(*rule) ? UNWIND_RULE : UNWIND_NO_RULE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor c = cursor_over(data, size);
	struct cfi_rule rules[RULES];
	cursor_copy(&c, rules, sizeof(rules));
	struct unwind_input input = { .arch = cursor_u8(&c) & 1 };
	input.register_mask = cursor_u64(&c);
	input.registers = cursor_take(&c, __builtin_popcountll(input.register_mask), 8);
	input.chain_count = cursor_u8(&c) % 8;
	input.chain = cursor_take(&c, input.chain_count, 8);
	input.stack_size = cursor_left(&c);
	input.stack = cursor_take(&c, input.stack_size, 1);
	if (c.overrun)
		return 0;
	uint64_t addresses[32];
	size_t count;
	enum unwind_end end =
		unwind_stack(&input, look_up, rules, addresses, ARRAY_SIZE(addresses), &count);
	if (count > ARRAY_SIZE(addresses) || (end == UNWIND_ROOT && !count))
		abort();
	return 0;
}
