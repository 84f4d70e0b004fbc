// Where a JVM keeps things. HotSpot lists the offsets of its fields, in tables that libjvm.so
// exports for debuggers. What the fields mean is not listed, so only known versions are read.
#pragma once

#include "base/cursor.h"
#include "runtimes/hotspot/peek.h"

#define LAYOUT_VERSIONS "17, 21 and 25"

struct hotspot_version {
	unsigned major;
	bool skips_zero; // Its compressed numbers never use the byte 0.
	bool splits_methods; // A compiled method's tables lie outside the code cache.
};

// Offsets of fields, sizes of types, and the addresses of static fields (`at_`).
struct layout {
	const struct hotspot_version *version; // NULL if it is not known.
	unsigned major; // 0 if even that could not be read.

	uint64_t at_major, at_heaps, at_low_bound, at_high_bound, at_interpreter, at_call_return;
	uint64_t array_length, array_data;
	uint64_t heap_memory, heap_map, heap_shift, space_low, space_high, block_used, block_bytes;
	uint64_t queue_buffer, queue_begin, queue_end, codelet_size, codelet_description;

	uint64_t blob_name, blob_size, blob_frame_size, blob_frame_complete;
	uint64_t blob_code_begin, blob_code_end;
	uint64_t compiled_method, compiled_id, compiled_entry, compiled_original_pc;
	uint64_t compiled_deopt, compiled_deopt_handle;
	uint64_t compiled_metadata, compiled_scopes, compiled_points, compiled_points_end;
	uint64_t compiled_tables, compiled_tables_size, compiled_relocation_size;
	uint64_t point_offset, point_scope, point_bytes;

	uint64_t method_constant, constant_pool, constant_flags, constant_code_size, constant_name;
	uint64_t constant_words, constant_bytes;
	uint64_t pool_holder, pool_length, pool_source, pool_bytes;
	uint64_t class_name, symbol_length, symbol_body;
};

// Takes the addresses of gHotSpotVMStructs and gHotSpotVMTypes. True if the version is known, and
// all that it needs is listed.
bool layout_read(struct layout *layout, struct peek *peek, uint64_t structs, uint64_t types);

// A number in the form that scopes and line tables use.
uint32_t layout_take_number(const struct layout *layout, struct cursor *cursor);
