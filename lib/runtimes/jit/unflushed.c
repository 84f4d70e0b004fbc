#include "runtimes/jit/unflushed.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define MAX_STREAMS 64

// The layout is part of glibc's ABI, since programs have its getc() and putc() compiled in.
typedef struct _IO_FILE stream; // NOLINT(bugprone-reserved-identifier,cert-dcl*)

static bool read_memory(int32_t pid, uint64_t address, void *out, size_t size)
{
	struct iovec here = { out, size }, there = { (void *)(uintptr_t)address, size };
	return process_vm_readv(pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static bool writes_to(int32_t pid, const stream *each, const struct stat *file)
{
	char link[48];
	snprintf(link, sizeof(link), "/proc/%d/fd/%d", pid, each->_fileno);
	struct stat status;
	return each->_IO_write_ptr != each->_IO_write_base && stat(link, &status) == 0 &&
	       status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

static void read_buffer(int32_t pid, uint64_t address, const stream *before, int file,
			uint64_t size, struct buf *out)
{
	uint64_t base = (uintptr_t)before->_IO_write_base;
	size_t count = (uintptr_t)before->_IO_write_ptr - base;
	stream after;
	struct stat status;
	// A full buffer is being written, and may be in the file already.
	if (count <= UNFLUSHED_MAX && before->_IO_write_ptr != before->_IO_buf_end &&
	    read_memory(pid, base, buf_reserve(out, count), count) &&
	    read_memory(pid, address, &after, sizeof(after)) &&
	    (uintptr_t)after._IO_write_ptr >= base + count && fstat(file, &status) == 0 &&
	    (uint64_t)status.st_size == size)
		out->size += count;
}

void unflushed_read(int32_t pid, uint64_t streams, int file, uint64_t size, struct buf *out)
{
	struct stat status;
	uint64_t address;
	if (fstat(file, &status) < 0 || !read_memory(pid, streams, &address, sizeof(address)))
		return;
	stream each;
	for (unsigned i = 0; i < MAX_STREAMS && read_memory(pid, address, &each, sizeof(each));
	     i++) {
		if (writes_to(pid, &each, &status)) {
			read_buffer(pid, address, &each, file, size, out);
			return;
		}
		address = (uintptr_t)each._chain;
	}
}
