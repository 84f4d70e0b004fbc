// ELF files, with their symbols, stubs and DWARF: every answer is well formed.
#include <sys/mman.h>

#include "base/file.h"
#include "base/mem.h"
#include "symbols/binary.h"

#define LOOKUPS 48 // In each segment of code.

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void look_up(struct binary *binary, uint64_t address)
{
	static struct binary_names names;
	binary_names(binary, address, true, &names);
	if (names.count > BINARY_MAX_INLINES || names.text_size > BINARY_NAME_BYTES ||
	    names.text[names.text_size - 1])
		abort();
	for (const struct binary_frame *f = names.frames; f < names.frames + names.count; f++)
		if (!f->name || MAX(f->name, MAX(f->system_name, f->file)) >= names.text_size)
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct error err;
	SCOPED(fd_release) int fd = memfd_create("elf", MFD_CLOEXEC);
	if (!file_write_fd(fd, data, size, &err))
		abort();
	struct binary *binary = binary_create(fd, &err);
	if (!binary)
		return 0;
	binary_limit_unpacking(binary, MIB);
	if (size % 2)
		binary_attach(binary, BINARY_DEBUG_FILE, fd, &err);
	binary_attach(binary, BINARY_ALT_FILE, fd, &err);
	const struct binary_info *info = binary_info(binary);
	for (uint32_t i = 0; i < info->segment_count; i++) {
		const struct binary_segment *segment = &info->segments[i];
		for (uint64_t step = 0; segment->executable && step < LOOKUPS; step++)
			look_up(binary, segment->address + segment->size / LOOKUPS * step);
	}
	binary_destroy(binary);
	return 0;
}
