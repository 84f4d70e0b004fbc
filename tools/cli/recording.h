// perf.data as an input: files, pipes, folders from `perf record --threads`, and the agent's kept
// recordings. One folder takes them all, so that a rotated file goes on from the one before.
#pragma once

#include "fold/fold.h"

#define RECORDING_FORMAT "perf.data"
#define RECORDING_MAX_CONTEXT_BYTES GIB

// Set `options`, and leave the rest zero.
struct recordings {
	const struct fold_options *options;
	struct folder *folder;
};

void recordings_deinit(struct recordings *recordings);

// Whether the regular file is perf.data.
bool recordings_want_fd(const struct recordings *recordings, int fd);
// Whether `perf record --threads` wrote this folder.
bool recordings_want_folder(const char *path);

// Each returns whether all was read. The caller owns *profile, which after a failure holds what was
// readable, or is NULL. A file NAME.perf.data is read after NAME.context, if that is beside it.
// `more` says that the agent's next file will be read next, for which this one's end then waits.
bool recordings_read_fd(struct recordings *recordings, const char *path, int fd, bool more,
			struct profile **profile, struct error *err);
bool recordings_read_bytes(struct recordings *recordings, const struct buf *bytes,
			   struct profile **profile, struct error *err);
bool recordings_read_folder(struct recordings *recordings, const char *path,
			    struct profile **profile, struct error *err);
