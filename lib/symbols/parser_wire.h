// Messages between a confined parser and its parent, one to a packet. Both ends are the same
// program file, so there is no version.
#pragma once

#include <sys/uio.h>

#include "symbols/parser.h"

#define PARSER_SOCKET 3 // In the child.

enum parser_call {
	PARSER_START,
	PARSER_OPEN,
	PARSER_ATTACH,
	PARSER_LOOKUP,
	PARSER_LIST,
	PARSER_CLOSE,
};

// The detail of a LIST. Its items are the bytes of names.text, and function_start is the value with
// which to ask for the rest, or 0.
enum parser_list {
	LIST_EXPORTED_FUNCTIONS,
	LIST_ALL_FUNCTIONS,
	LIST_EXITS,
	LIST_DEMANGLED,
	// The value is what is wanted. An item is a size of 32 bits, and a LOOKUP's reply.
	LIST_ANSWERS,
};

// OPEN and ATTACH bring a descriptor, and LIST_DEMANGLED one that holds the name. CLOSE has no
// reply.
struct parser_request {
	uint32_t call;
	uint32_t detail; // What to attach, or what is wanted.
	uint64_t handle;
	uint64_t value; // The address; for START, the budget.
	char name[PARSER_NAME_BYTES]; // A glob, or a symbol whose address comes as function_start.
	size_t count; // Of addresses, for LIST_ANSWERS.
	uint64_t addresses[PARSER_MAX_ADDRESSES];
};

// A failure goes on with a struct error; OPEN and ATTACH with a struct binary_info; and LOOKUP with
// its frames and then their text.
struct parser_reply {
	uint32_t status;
	uint16_t has_rule, provisional;
	uint32_t same_before, same_after;
	uint32_t frame_count, text_size;
	uint64_t function_start;
	struct cfi_rule rule;
};

#define PARSER_REPLY_MAX_BYTES (sizeof(struct parser_reply) + sizeof(struct binary_names))

// Where a call's results are, or go. OPEN and ATTACH need `info`, and LOOKUP and LIST `answer`.
struct parser_results {
	struct binary_info *info;
	struct parser_answer *answer;
	struct error *err;
};

// Points `parts` at *head and into the results.
void parser_reply_encode(enum parser_call call, enum parser_status status,
			 struct parser_results results, struct parser_reply *head,
			 struct iovec parts[3]);

// Trusts nothing in `data`. PARSER_FAULT means that it is malformed.
enum parser_status parser_reply_decode(enum parser_call call, const void *data, size_t size,
				       struct parser_results results);

// Makes it say that nothing is known, without touching all of its text.
static inline void parser_answer_clear(struct parser_answer *answer)
{
	answer->has_rule = false;
	answer->rule = (struct cfi_rule){ 0 };
	answer->function_start = 0;
	answer->names.count = answer->names.provisional = 0;
	answer->names.same_before = answer->names.same_after = 0;
	answer->names.text_size = 1;
	answer->names.text[0] = 0;
}
