// ELF files with call-frame tables: every rule is valid.
#include <gelf.h>

#include "base/mem.h"
#include "symbols/cfi.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	elf_version(EV_CURRENT);
	SCOPED(mem_release) char *copy = mem_copy(data, size);
	Elf *elf = elf_memory(copy, size);
	GElf_Ehdr header;
	struct cfi *cfi = gelf_getehdr(elf, &header) ? cfi_create(elf) : NULL;
	for (uint64_t offset = 0; cfi && offset < 48; offset++) {
		struct cfi_rule rule;
		cfi_find(cfi, header.e_entry + offset, &rule);
		cfi_function_start(cfi, header.e_entry + offset);
		if (!cfi_rule_is_valid(&rule))
			abort();
	}
	cfi_destroy(cfi);
	elf_end(elf);
	return 0;
}
