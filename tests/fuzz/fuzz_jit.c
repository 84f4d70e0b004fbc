// A jitdump, or else a perf map; and a note. A file comes in two parts, the second unflushed at
// first. Names are clean, and an index stays within its limit.
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "runtimes/jit/notes.h"
#include "runtimes/jit/reader.h"

#define MAX_ADDRESSES 24

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_clean(struct buf *text)
{
	if (!text_is_clean(buf_text(text), text->size))
		abort();
}

static void describe(struct reader *reader, uint64_t address, uint64_t time)
{
	const struct piece *piece = reader_find(reader, &(struct moment){ true, time }, address);
	SCOPED(jit_name_deinit) struct jit_name name = { 0 };
	struct code_copy copy;
	if (!piece)
		return;
	if (address - piece->start >= piece->size ||
	    reader_bytes(reader) > 64 * KIB + reader->file.tail.capacity)
		abort();
	reader_describe(reader, piece, (uint32_t)(address - piece->start) + piece->skew, &name,
			&copy);
	if (copy.size && copy.offset + copy.size > paged_file_end(&reader->file))
		abort();
	check_clean(&name.name);
	check_clean(&name.file);
	check_clean(&name.module);
}

static void read_as(enum jit_format format, struct opener *opener, int fd, struct cursor bytes)
{
	struct reading reading = {
		.pages.opener = opener, .index_bytes = 4 * KIB, .burst = MIB, .time_limit = HOUR
	};
	SCOPED(reader_deinit) struct reader reader = reader_of(&reading, format);
	for (size_t flushed = bytes.size / 2, round = 0; round < 2; round++, flushed = bytes.size) {
		struct file_look look = { fd, 1, 1, flushed };
		buf_append(&look.tail, bytes.data + flushed, bytes.size - flushed);
		reader_look(&reader, &look);
		buf_deinit(&look.tail);
		for (uint64_t i = 0; i < MAX_ADDRESSES; i++)
			describe(&reader, 0x10000000 + 0x1c * i,
				 round ? UINT64_MAX / 2 : i * SECOND);
	}
	pages_deinit(&reading.pages);
}

static void read_as_note(struct cursor bytes)
{
	SCOPED(replay_deinit) struct replay replay = { 0 };
	SCOPED(labels_deinit) struct labels labels = { 0 };
	labels_init(&labels);
	replay_take(&replay, bytes);
	struct runtime_sample sample = { NULL, &(struct process){ .pid = 1 }, INT64_MAX };
	struct sight sight = replay_find(&replay, &labels, &sample, 0x10000000);
	if (sight.problem >= JIT_PROBLEMS ||
	    (sight.label && sight.label->way && !cfi_rule_is_valid(&sight.label->way->rule)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct opener *opener;
	struct error err;
	opener = opener ? opener : opener_create(&err);
	SCOPED(fd_release) int fd = memfd_create("jit", MFD_CLOEXEC);
	if (!opener || !file_write_fd(fd, data, size, &err))
		abort();
	read_as(size && data[0] == 'D' ? JIT_DUMP : JIT_MAP, opener, fd, cursor_over(data, size));
	read_as_note(cursor_over(data, size));
	return 0;
}
