#include "symbols/system.h"

#include <elf.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/cursor.h"
#include "base/file.h"

static size_t padded(uint32_t size)
{
	return ((size_t)size + 3) & ~(size_t)3;
}

struct build_id system_kernel_id(void)
{
	struct build_id id = { 0 };
	SCOPED(buf_deinit) struct buf notes = { 0 };
	if (!file_read(AT_FDCWD, "/sys/kernel/notes", MIB, &notes, &(struct error){ 0 }))
		return id;
	for (struct cursor c = cursor_over(notes.data, notes.size); cursor_left(&c);) {
		Elf64_Nhdr note;
		cursor_copy(&c, &note, sizeof(note));
		const uint8_t *name = cursor_take(&c, padded(note.n_namesz), 1);
		const uint8_t *value = cursor_take(&c, padded(note.n_descsz), 1);
		if (name && value && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    memcmp(name, "GNU", 4) == 0 && note.n_descsz <= BUILD_ID_MAX) {
			id.size = (uint8_t)note.n_descsz;
			memcpy(id.bytes, value, id.size);
		}
	}
	return id;
}

void system_append_vdso(struct buf *out)
{
	const Elf64_Ehdr *elf = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (elf) // The section headers come last.
		buf_append(out, elf, elf->e_shoff + (size_t)elf->e_shnum * elf->e_shentsize);
}

void system_append_modules(struct buf *out)
{
	SCOPED(buf_deinit) struct buf text = { 0 };
	if (!file_read(AT_FDCWD, "/proc/modules", 16 * MIB, &text, &(struct error){ 0 }))
		return;
	char *rest = buf_text(&text);
	for (const char *line; (line = strsep(&rest, "\n"));) {
		char name[128], size[32], address[32];
		if (sscanf(line, "%127s %31s %*s %*s %*s %31s", name, size, address) == 3)
			buf_printf(out, "%s %s 0 - Live %s\n", name, size, address);
	}
}

int system_memory_file(const void *data, size_t size)
{
	SCOPED(fd_release) int fd = memfd_create("perfsnap", MFD_CLOEXEC);
	return fd >= 0 && file_write_fd(fd, data, size, &(struct error){ 0 }) &&
			       lseek(fd, 0, SEEK_SET) == 0
		       ? fd_take(&fd)
		       : -1;
}
