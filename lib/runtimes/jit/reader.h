// Follows one perf map or jitdump as it grows, and says what code is at an address.
#pragma once

#include "runtimes/jit/author.h"
#include "runtimes/jit/index.h"
#include "runtimes/jit/names.h"
#include "runtimes/jit/pages.h"

#define READER_MARK_BYTES 128

// What all readers share.
struct reading {
	struct pages pages;
	size_t index_bytes; // The limit for each file.
	// A file may have this many bytes read at once, and earns more at this rate.
	int64_t burst, per_second;
	int64_t spent, time_limit; // On indexing, since the user last cleared `spent`.
	uint64_t serials;
	size_t grown; // Bytes that indexes may have gained, since the user last cleared it.
	uint64_t damaged, dropped; // Entries, since the user last cleared them.
};

// What a search found of the file.
struct file_look {
	int fd; // Borrowed; -1 if there is none.
	uint64_t device, inode, size;
	int64_t mtime;
	bool stale; // It has not been written to since the process began.
	struct buf tail;
};

// Some bytes that have been read, by which to notice that the file was written anew.
struct reader_mark {
	uint64_t offset;
	size_t size;
	uint8_t bytes[READER_MARK_BYTES];
};

// When a sample was taken, on the clock of the process.
struct moment {
	bool known;
	uint64_t time, born;
};

struct reader {
	struct reading *reading;
	enum jit_format format;
	struct paged_file file;
	uint64_t inode;
	int64_t mtime, allowance, allowance_time;
	int64_t spent; // Since the last look. One file gets half of the time limit.
	struct reader_mark marks[2];
	bool belied; // An entry was not what it had been.
	bool behind; // At the last call of reader_find().
	struct code_index index;

	struct progress {
		uint64_t position; // Of what comes next.
		bool caught_up; // With the file as it was at the last look.
		enum jit_problem problem;
		bool skipping; // In a map: to the end of a line.
		// In a jitdump:
		bool judged, timed;
		uint64_t next_time; // Of the record at `position`, if it lies ahead.
		uint64_t debug_offset, debug_address; // Of lines for the next code.
		unsigned since_debug; // Records.
	} progress;
};

struct reader reader_of(struct reading *reading, enum jit_format format);
void reader_deinit(struct reader *reader);
size_t reader_bytes(const struct reader *reader);
void reader_thin(struct reader *reader, size_t bytes); // As code_index_thin(), and counts the loss.

// Takes look->tail.
void reader_look(struct reader *reader, struct file_look *look);

// Reads on to that moment. NULL if no entry covers the address, or if the reading is behind.
struct piece *reader_find(struct reader *reader, const struct moment *moment, uint64_t address);
enum jit_problem reader_problem(const struct reader *reader); // Why that may have been.

// Where a jitdump has a copy of an entry's instructions. The size is 0 if it has none.
struct code_copy {
	uint64_t offset, size;
};

// Reads a piece's entry again, for the code `distance` bytes into it. False if it has gone.
bool reader_describe(struct reader *reader, const struct piece *piece, uint32_t distance,
		     struct jit_name *name, struct code_copy *copy);
