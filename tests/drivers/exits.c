// Prints the exits of a file's exported functions: the function, an address in hexadecimal, and the
// enum exit_kind. Usage: exits FILE GLOB
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "symbols/binary.h"
#include "symbols/exits.h"

int main(int argc, char **argv)
{
	struct error err;
	SCOPED(fd_release) int fd = argc == 3 ? open(argv[1], O_RDONLY | O_CLOEXEC) : -1;
	struct binary *binary = fd < 0 ? NULL : binary_create(fd, &err);
	struct cfi *cfi = binary ? cfi_create(binary_elf(binary)) : NULL;
	struct binary_function function;
	struct function_exit exits[EXITS_MAX];
	int status = cfi ? 0 : 1;
	for (uint64_t index = 0;
	     cfi && binary_next_function(binary, true, argv[2], &index, &function);) {
		size_t count = exits_find(cfi, function.address, exits);
		if (!count)
			printf("%s 0 %d\n", function.name, EXIT_NONE);
		for (size_t i = 0; i < count; i++)
			printf("%s %" PRIx64 " %d\n", function.name, exits[i].address,
			       exits[i].kind);
	}
	cfi_destroy(cfi);
	binary_destroy(binary);
	return status;
}
