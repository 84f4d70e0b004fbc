// The kernel's symbols, then after a NUL its modules. No function covers what is before its start.
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/mem.h"
#include "symbols/kallsyms.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void exercise(struct kallsyms *table, uint64_t address, size_t choice)
{
	struct kernel_symbol symbol;
	for (uint64_t at = address - 1; at != address + 2; at++)
		if (kallsyms_find(table, at, &symbol) && symbol.start > at)
			abort();
	uint64_t start = address + choice % 64 - 32;
	kallsyms_add(table, start, choice, "bpf_prog");
	kallsyms_remove(table, start);
	if (choice && start + choice > start && kallsyms_find(table, start, &symbol))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(mem_release) char *text = mem_zeroed(size + 2, 1);
	memcpy(text, data, size);
	struct error err;
	SCOPED(fd_release) int fd = memfd_create("kallsyms", MFD_CLOEXEC);
	if (!file_write_fd(fd, data, size, &err) || lseek(fd, 0, SEEK_SET) != 0)
		abort();
	struct kallsyms *table = kallsyms_create(fd, text + strlen(text) + 1, &err);
	for (const char *line = text; table && line; line = strchr(line + 1, '\n'))
		exercise(table, strtoull(line, NULL, 16), line - text);
	kallsyms_destroy(table);
	return 0;
}
