// Finds the very file that a process mapped. A path is only a hint: the file must have the inode
// that the kernel reported, and must not have changed since. All but locate_state() may block, and
// so belong on an opener's thread.
//
// The descriptors here are O_PATH, which holds a file without opening it: no device, pipe or FUSE
// server sees it.
#pragma once

#include "symbols/binary.h"

// What a recording says about a mapped file.
struct file_claim {
	uint64_t device, inode; // 0 where it does not say.
	struct build_id build_id; // From the mapping's own record, and so right.
	struct build_id listed_id; // Of what was at the path when the recording ended.
	const char *path; // Without " (deleted)".
	uint64_t generation; // Of the inode, or 0.
};

// A device that is no disk may stand for several btrfs subvolumes or layers of an overlay, each
// with inode numbers of its own. Path and generation then tell most of the files apart.
uint64_t claim_key(const struct file_claim *claim);

// The length of a path from the kernel, less any " (deleted)".
size_t claim_path_length(const char *path);

// One mapping of it.
struct witness {
	int32_t tid; // A thread of the process, which may be gone.
	int32_t ancestor; // A process that is likely to have the same root and to last; or 0.
	uint64_t start, end;
	int64_t time; // Unix nanoseconds at which it was mapped.
	int64_t seen; // When it was sampled, or 0.
};

struct file_state {
	uint64_t device, inode, size, links;
	int64_t born, mtime, ctime;
};

struct located {
	int fd;
	struct file_state state;
	int64_t since; // Unix nanoseconds. The contents are right for mappings from then on.
	bool certain; // Otherwise it has been linked since, or its device differs, as on btrfs.
};

// False unless it is a regular file that could hold code. It asks no server.
bool locate_state(int fd, struct file_state *state);

// When the contents may last have changed; 0 if that lies in the future, as after a clock was set.
int64_t locate_change_time(const struct file_state *state);

// Resolves `path` as a process whose root is the folder `root` would, so that no link or ".."
// leads out of it. Returns -1 if there is nothing there.
int locate_in_root(const char *root, const char *path);

// A main thread that has exited shows no root or mappings in /proc, though the process goes on.
// Returns another of its threads then, and otherwise `tid`.
int32_t locate_living_thread(int32_t tid);

// With `any_root`, a file under our own root may be on another device than the claim's.
bool locate_mapped(const struct file_claim *claim, const struct witness *witness, bool any_root,
		   struct located *out);

// Opens it for reading. Returns -1 on failure.
int locate_reopen(int fd);

// A number that differs between the roots of processes; 0 if the thread is gone. Tid 0 is us.
uint64_t locate_root_key(int32_t tid);
