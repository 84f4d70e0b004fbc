// Whole-file reads and writes. A `dir` is a folder's descriptor, or AT_FDCWD.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/types.h>

#include "base/buf.h"

// Fills descriptors 0 to 2 where they are closed, so that no file or socket gets our messages.
void file_reserve_standard_fds(void);

// Opens a folder for readdir(), with a position of its own. NULL means that errno is set.
DIR *listing_open(int dir, const char *path);

static inline void listing_release(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

// Appends all that is left of fd. More than `limit` bytes fails with EFBIG.
bool file_read_fd(int fd, size_t limit, struct buf *out, struct error *err);
bool file_read(int dir, const char *path, size_t limit, struct buf *out, struct error *err);
// For files that people edit: see text_append_decoded().
bool file_read_text(const char *path, size_t limit, struct buf *out, struct error *err);

bool file_write_fd(int fd, const void *data, size_t size, struct error *err);

// Makes `name` in the folder appear whole or not at all, by way of ".NAME.tmp", and follows no
// link. With `durable`, it has reached the disk on return, and dir must be open for reading.
bool file_publish(int dir, const char *name, const void *data, size_t size, mode_t mode,
		  bool durable, struct error *err);

// Like mkdir -p. The last folder gets `mode` and the ones above it 0755.
bool file_make_dirs(const char *path, mode_t mode, struct error *err);

// Creates the folder if need be and opens it. It is refused if it is a link or another user's. It
// is made 0700, unless it holds something that is open to others: then they keep what they had but
// writing, so all that the caller puts there must be private itself. Returns -1 with *err set.
int file_open_private_dir(const char *path, struct error *err);
