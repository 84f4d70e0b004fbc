// The open files of a parser, in whichever process does the parsing. All zeros is an empty set.
#pragma once

#include "base/map.h"
#include "symbols/parser_wire.h"

struct parser_files {
	struct map by_handle;
	size_t unpack_limit; // For each file's compressed DWARF; 0 for the default.
	size_t large_file; // See binary_spare_pages(); 0 for none.
	uint64_t clock; // Counts uses.
};

void parser_files_deinit(struct parser_files *files);

// Does any call but START. fd is borrowed.
enum parser_status parser_files_call(struct parser_files *files, struct parser_request request,
				     int fd, struct parser_results results);

// Closes the eighth of the files that were used longest ago or, once few are left, first frees the
// DWARF of one. False if only the latest is left.
bool parser_files_evict(struct parser_files *files);
