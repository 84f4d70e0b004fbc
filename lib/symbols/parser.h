// The door to everything that parses ELF, DWARF and mangled names. Behind it is this process, or a
// restartable child with no capabilities, under seccomp, whose answers are checked.
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "symbols/binary.h"
#include "symbols/cfi.h"

#define PARSER_CHILD_ROLE "parser"
#define PARSER_NAME_BYTES 64
#define PARSER_MAX_FUNCTIONS 8192 // That one glob lists.
#define PARSER_MAX_ADDRESSES 64 // In one call.

struct parser; // Belongs to one thread at a time.

struct parser_options {
	bool confined;
	// For a confined parser: the memory it may hold, mapped pages included, before files are
	// dropped; and how long one call may take, in nanoseconds. 0 means 32 MiB, and 5 s.
	size_t budget;
	int64_t timeout;
};

enum parser_status {
	PARSER_OK,
	PARSER_REFUSED, // Not a file that it can use. *err says why.
	PARSER_FORGOTTEN, // The handle was dropped, for the budget or by a restart. Open it again.
	PARSER_FAULT, // This file crashed it, hung it or took all its memory. *err says which.
};

enum parser_want {
	PARSER_WANT_NAMES = 1,
	PARSER_WANT_DWARF = 2, // With the names: inlined frames, files and lines.
	PARSER_WANT_RULE = 4,
	PARSER_WANT_SYMBOL = 8, // For parser_find_symbol() alone.
};

struct parser_answer {
	bool has_rule;
	struct cfi_rule rule;
	uint64_t function_start; // When names were wanted and there are none: by CFI, or else 0.
	struct binary_names names;
};

struct parser_stats {
	uint64_t restarts;
	int pid; // Of the child; 0 for none.
};

// A confined one starts CHILD_SELF with the role above, whose main() must call parser_child_main().
struct parser *parser_create(const struct parser_options *options, struct error *err);
void parser_destroy(struct parser *parser); // Accepts NULL.
int parser_child_main(void);

// Descriptors are borrowed for the call. A handle is never 0 and never used twice.
// parser_open() gives PARSER_FORGOTTEN when no child can be started: try again later.
enum parser_status parser_open(struct parser *parser, int fd, uint64_t *handle,
			       struct binary_info *info, struct error *err);
enum parser_status parser_attach(struct parser *parser, uint64_t handle,
				 enum binary_attachment what, int fd, struct binary_info *info,
				 struct error *err);
// `address` is a link-time address, and `want` a set of enum parser_want.
enum parser_status parser_lookup(struct parser *parser, uint64_t handle, uint64_t address,
				 unsigned want, struct parser_answer *out, struct error *err);
// Appends the answers for as many of the first addresses as fit in one short call, maybe none.
enum parser_status parser_lookup_many(struct parser *parser, uint64_t handle,
				      const uint64_t *addresses, size_t count, unsigned want,
				      struct buf *out, struct error *err);
// Reads the next of those. False at their end, and at one that is malformed.
bool parser_take_answer(struct cursor *answers, struct parser_answer *out);
// As binary_find_symbol(), for a name of under PARSER_NAME_BYTES. `room` is used for the reply.
enum parser_status parser_find_symbol(struct parser *parser, uint64_t handle, const char *name,
				      struct parser_answer *room, uint64_t *address,
				      struct error *err);
// Appends a struct binary_function for each that binary_next_function() gives.
enum parser_status parser_list_functions(struct parser *parser, uint64_t handle, bool exported,
					 const char *glob, struct buf *out, struct error *err);
// Appends a struct function_exit for each that exits_find() gives. Their fields are unchecked.
enum parser_status parser_list_exits(struct parser *parser, uint64_t handle, uint64_t address,
				     struct buf *out, struct error *err);
// Appends a name as demangle() gives it.
enum parser_status parser_demangle(struct parser *parser, const char *name, struct buf *out,
				   struct error *err);
void parser_close(struct parser *parser, uint64_t handle); // Accepts a forgotten handle.

struct parser_stats parser_stats(const struct parser *parser);
