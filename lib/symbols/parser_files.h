// The open files of a parser, in whichever process does the parsing. All zeros is an empty set.
#pragma once

#include "base/map.h"
#include "symbols/parser.h"

struct parser_files {
	struct map by_handle;
	uint64_t clock; // Counts uses.
};

void parser_files_deinit(struct parser_files *files);

// As in symbols/parser.h, except that the caller chooses the handle.
enum parser_status parser_files_open(struct parser_files *files, uint64_t handle, int fd,
				     struct binary_info *info, struct error *err);
enum parser_status parser_files_attach(struct parser_files *files, uint64_t handle,
				       enum binary_attachment what, int fd,
				       struct binary_info *info, struct error *err);
enum parser_status parser_files_lookup(struct parser_files *files, uint64_t handle,
				       uint64_t address, unsigned want, struct parser_answer *out,
				       struct error *err);
void parser_files_close(struct parser_files *files, uint64_t handle);

// Makes it say that nothing is known, without touching all of its text.
static inline void parser_answer_clear(struct parser_answer *answer)
{
	answer->has_rule = false;
	answer->rule = (struct cfi_rule){ 0 };
	answer->function_start = 0;
	answer->names.count = 0;
	answer->names.text_size = 1;
	answer->names.text[0] = 0;
}
