// Rules for Go code, from the frame sizes in Go's own table, which a stripped program keeps.
#pragma once

#include "symbols/cfi_code.h"

// Completes a zeroed rule whose flags are set. False if the address is not in Go code.
bool cfi_go_find(const struct go_table *table, const struct code_ops *ops, const struct code *code,
		 uint64_t address, struct cfi_rule *out);
