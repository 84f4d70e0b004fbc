// Machine code of either architecture: every rule that tracing makes is valid.
#include "base/mem.h"
#include "symbols/cfi_code.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool trace_as_table(void *code, uint64_t address, struct cfi_rule *out)
{
	bool found = trace_to_return(&code_arm64_ops, code, address, false, out);
	out->method = CFI_TABLE;
	return found;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct code code = { .bytes = data, .address = 0x1000, .size = size };
	for (size_t i = 0; i < 2 * MIN(size, 8); i++) {
		const struct code_ops *ops = i % 2 ? &code_arm64_ops : &code_x86_ops;
		uint64_t address = code.address + i / 2;
		struct cfi_rule rule = { 0 };
		ops->in_sigreturn(&code, address);
		ops->starts_instruction(&code, address);
		trace_runs_into(ops, &code, code.address, address);
		trace_to_return(ops, &code, address, ops->flags(&code, address) & CFI_ENDS_CALL,
				&rule);
		if (ops->tables_lag && trace_as_table(&code, address, &rule))
			trace_correct(ops, &code, address, trace_as_table, &code, &rule);
		if (!cfi_rule_is_valid(&rule))
			abort();
	}
	return 0;
}
