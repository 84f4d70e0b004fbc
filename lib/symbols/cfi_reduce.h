// From a row of a DWARF call-frame table, as libdw gives it, to a rule.
#pragma once

#include <elfutils/libdw.h>

#include "symbols/cfi.h"

// False if the place is out of a rule's reach, and it is then left as CFI_LOST.
bool cfi_place_set(struct cfi_place *place, enum cfi_how how, unsigned base, int64_t offset);

// Fills a zeroed rule. False if the row says something that a rule cannot.
bool cfi_reduce(Dwarf_Frame *row, unsigned machine, uint64_t address, struct cfi_rule *out);
