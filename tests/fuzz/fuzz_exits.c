// The functions of an ELF file and their exits: each exit lies in the file's code.
#include <sys/mman.h>

#include "base/file.h"
#include "symbols/binary.h"
#include "symbols/exits.h"

#define MAX_FUNCTIONS 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void search(struct cfi *cfi, const struct binary_function *function)
{
	struct function_exit exits[EXITS_MAX];
	size_t count = exits_find(cfi, function->address, exits);
	if (function->name[identifier_length(function->name)] || count > EXITS_MAX)
		abort();
	for (const struct function_exit *exit = exits; exit < exits + count; exit++)
		if (!cfi_code_at(cfi, exit->address) || !exit->kind || exit->base > EXIT_PC)
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error err;
	SCOPED(fd_release) int fd = memfd_create("elf", MFD_CLOEXEC);
	if (!file_write_fd(fd, data, size, &err))
		abort();
	struct binary *binary = binary_create(fd, &err);
	struct cfi *cfi = binary ? cfi_create(binary_elf(binary)) : NULL;
	struct binary_function function;
	uint64_t index = 0;
	for (unsigned seen = 0; cfi && seen < MAX_FUNCTIONS &&
				binary_next_function(binary, size % 2 == 0, "*", &index, &function);
	     seen++)
		search(cfi, &function);
	cfi_destroy(cfi);
	binary_destroy(binary);
	return 0;
}
