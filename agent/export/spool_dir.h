// One destination's folder in the spool. The names in it are the only index: there is no second
// record for a crash to leave in disagreement. For spool.c alone.
#pragma once

#include "base/buf.h"
#include "base/vec.h"

// A file is named SEQUENCE-REPORTS.spool, or .damaged once it is set aside.
struct spool_file {
	uint64_t sequence; // Rises with each snapshot, whatever the wall clock does.
	uint64_t reports; // How many dropped snapshots this one tells of.
	uint64_t space; // See folder_space().
	bool damaged;
};

typedef VEC(struct spool_file) spool_file_list;

struct spool_dir {
	int state_dir; // Borrowed.
	const char *name; // Borrowed.
	int fd; // -1 until the folder could be made.
	uint64_t unreported; // As the folder has it.
	bool has_counter;
};

// Appends its files, oldest first, and deletes what a crash left half written. A disk with no room
// for the folder is not an error: it is made when that becomes possible.
bool spool_dir_init(struct spool_dir *dir, int state_dir, const char *name, spool_file_list *files,
		    struct error *err);
void spool_dir_deinit(struct spool_dir *dir);

// The file has reached the disk on return.
bool spool_dir_write(struct spool_dir *dir, const struct spool_file *file, const struct buf *bytes,
		     struct error *err);
// Reads the whole file and checks its envelope.
bool spool_dir_read(struct spool_dir *dir, const struct spool_file *file, struct buf *bytes,
		    struct error *err);
void spool_dir_remove(struct spool_dir *dir, const struct spool_file *file);
bool spool_dir_set_aside(struct spool_dir *dir, struct spool_file *file);

// Keeps a count in the name of an empty file, which a full disk does not prevent.
void spool_dir_set_unreported(struct spool_dir *dir, uint64_t count);
