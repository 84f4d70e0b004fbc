// Lets go of the pages of code and constants that a process has touched so far. Most were needed
// only to link and start its libraries, and the rest come back from the page cache as they are
// used. A debugger's breakpoints in those pages go with them.
// It is all in the header, since the library that is preloaded into perf uses it too.
#pragma once

#include <link.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

// Such an object's read-only pages differ from its file's.
static inline bool resident_is_relocated(const struct dl_phdr_info *object)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
			continue;
		const ElfW(Dyn) *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
		for (; entry->d_tag != DT_NULL; entry++)
			if (entry->d_tag == DT_TEXTREL ||
			    (entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_TEXTREL)))
				return true;
	}
	return false;
}

static inline int resident_trim_object(struct dl_phdr_info *object, size_t size, void *context)
{
	(void)size;
	(void)context;
	if (resident_is_relocated(object))
		return 0;
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		size_t start = object->dlpi_addr + segment->p_vaddr;
		size_t first = (start + page - 1) / page, end = (start + segment->p_filesz) / page;
		if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && first < end)
			madvise((void *)(first * page), (end - first) * page, MADV_DONTNEED);
	}
	return 0;
}

static inline void resident_trim(void)
{
	dl_iterate_phdr(resident_trim_object, NULL);
}

// For what recurs, with a count that starts at 0. It trims at calls 1, 2, 32, 1024 and so on, which
// catches what starts late and costs nothing in the long run.
static inline void resident_trim_seldom(unsigned long *calls)
{
	unsigned long count = ++*calls;
	if (count == 2 || (!(count & (count - 1)) && __builtin_ctzl(count) % 5 == 0))
		resident_trim();
}
