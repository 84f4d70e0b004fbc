// What is done to names around libiberty's demanglers.
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "symbols/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char name[DEMANGLE_MAX] = "";
	size = MIN(size, sizeof(name) - 1);
	for (size_t at = 0; size && at + size < sizeof(name); at += size)
		memcpy(name + at, data, size);
	if (name[0] && !demangle_stem(name, strlen(name)))
		abort();
	demangle_shorten(name);
	return 0;
}
