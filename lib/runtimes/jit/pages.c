#include "runtimes/jit/pages.h"

#include <fcntl.h>

#include "base/hash.h"
#include "symbols/locate.h"

struct page {
	struct opener_job job;
	int fd;
	uint64_t serial, offset;
	size_t size;
	uint8_t bytes[];
};

void pages_deinit(struct pages *pages)
{
	for (size_t i = 0; i < ARRAY_SIZE(pages->kept); i++)
		free(pages->kept[i]);
	buf_deinit(&pages->joined);
}

size_t pages_bytes(const struct pages *pages)
{
	size_t bytes = pages->joined.capacity;
	for (size_t i = 0; i < ARRAY_SIZE(pages->kept); i++)
		bytes += pages->kept[i] ? pages->kept[i]->size : 0;
	return bytes;
}

// It is opened each time, as closing can block too.
static void read_page(struct opener_job *job)
{
	struct page *page = (struct page *)job;
	SCOPED(fd_release) int fd = locate_reopen(page->fd);
	ssize_t size = pread(fd, page->bytes, page->size, (off_t)page->offset);
	page->size = (size_t)MAX(size, 0);
	fd_release(&page->fd);
}

static void discard_page(struct opener_job *job)
{
	fd_release(&((struct page *)job)->fd);
	free(job);
}

// The page that holds `offset`, with all of it that is before `end`; or NULL.
static const struct page *find_page(struct pages *pages, struct paged_file *file, uint64_t offset,
				    uint64_t end)
{
	size_t whole = file->is_memory ? PAGES_MEMORY_BYTES : PAGES_BYTES;
	offset -= offset % whole;
	size_t needed = MIN(end - offset, whole);
	size_t number = hash_u64(file->serial) + offset / whole;
	struct page **slot =
		&pages->kept[file->is_memory ? PAGES_OF_FILES + number % PAGES_OF_MEMORY
					     : number % PAGES_OF_FILES];
	struct page *page = *slot;
	if (page && page->serial == file->serial && page->offset == offset && page->size >= needed)
		return page;
	if (file->failed)
		return NULL;
	size_t size = MIN(file->size - offset, whole);
	page = mem_resize(NULL, 1, sizeof(*page) + size);
	*page = (struct page){ { read_page, discard_page, file->device },
			       fcntl(file->fd, F_DUPFD_CLOEXEC, 0),
			       file->serial,
			       offset,
			       size };
	if (!opener_call(pages->opener, &page->job)) {
		pages->timeouts++;
		file->failed = true;
		return NULL;
	}
	free(*slot);
	*slot = page;
	file->failed = page->size < needed;
	return file->failed ? NULL : page;
}

const uint8_t *pages_read(struct pages *pages, struct paged_file *file, uint64_t offset,
			  size_t size)
{
	uint64_t end = offset + size, flushed = MIN(end, file->size);
	if (!size || end > paged_file_end(file))
		return NULL;
	pages->joined.size = 0;
	while (offset < flushed) {
		const struct page *page = find_page(pages, file, offset, flushed);
		if (!page)
			return NULL;
		size_t at = offset - page->offset, count = MIN(page->size - at, flushed - offset);
		if (count == size)
			return page->bytes + at;
		buf_append(&pages->joined, page->bytes + at, count);
		offset += count;
	}
	if (offset < end)
		buf_append(&pages->joined, file->tail.data + (offset - file->size), end - offset);
	return pages->joined.data;
}
