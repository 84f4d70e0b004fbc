// Stands in for libFuzzer: gives a target each file that is named, whole and cut at several points.
#include <stdio.h>

#include "base/file.h"

#define CUTS 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		struct error err;
		SCOPED(buf_deinit) struct buf bytes = { 0 };
		if (!file_read(AT_FDCWD, argv[i], GIB, &bytes, &err)) {
			fprintf(stderr, "%s\n", err.text);
			return EXIT_FAILURE;
		}
		for (size_t cut = 0; cut <= CUTS; cut++) {
			size_t size = bytes.size * cut / CUTS;
			// A block of just that size, so that the sanitizer sees a read past it.
			SCOPED(mem_release) uint8_t *copy = mem_copy(buf_text(&bytes), size);
			LLVMFuzzerTestOneInput(copy, size);
		}
	}
	printf("%d inputs\n", argc - 1);
	return EXIT_SUCCESS;
}
