#include "runtimes/hotspot/layout.h"

#define MAX_ENTRIES 4096
#define MAX_NAME 48

// The tables' own rows.
enum { FIELD_BYTES = 48, FIELD_NAME = 8, FIELD_STATIC = 24, FIELD_OFFSET = 32, FIELD_ADDRESS = 40 };
enum { TYPE_BYTES = 40, TYPE_SIZE = 32 };

static const struct hotspot_version versions[] = {
	{ 17 },
	{ 21, .skips_zero = true },
	{ 25, .skips_zero = true, .splits_methods = true },
};

enum { ALL, JOINED, SPLIT }; // Which versions have a field: see splits_methods.

#define AT(member) offsetof(struct layout, member)

static const struct wanted {
	const char *type, *field; // With no field, the type's size.
	size_t member;
	int versions;
} wanted[] = {
	{ "Abstract_VM_Version", "_vm_major_version", AT(at_major) },
	{ "CodeCache", "_heaps", AT(at_heaps) },
	{ "CodeCache", "_low_bound", AT(at_low_bound) },
	{ "CodeCache", "_high_bound", AT(at_high_bound) },
	{ "AbstractInterpreter", "_code", AT(at_interpreter) },
	{ "StubRoutines", "_call_stub_return_address", AT(at_call_return) },
	{ "GrowableArrayBase", "_len", AT(array_length) },
	{ "GrowableArray<int>", "_data", AT(array_data) },
	{ "CodeHeap", "_memory", AT(heap_memory) },
	{ "CodeHeap", "_segmap", AT(heap_map) },
	{ "CodeHeap", "_log2_segment_size", AT(heap_shift) },
	{ "VirtualSpace", "_low", AT(space_low) },
	{ "VirtualSpace", "_high", AT(space_high) },
	{ "HeapBlock::Header", "_used", AT(block_used) },
	{ "HeapBlock", "", AT(block_bytes) },
	{ "StubQueue", "_stub_buffer", AT(queue_buffer) },
	{ "StubQueue", "_queue_begin", AT(queue_begin) },
	{ "StubQueue", "_queue_end", AT(queue_end) },
	{ "InterpreterCodelet", "_size", AT(codelet_size) },
	{ "InterpreterCodelet", "_description", AT(codelet_description) },
	{ "CodeBlob", "_name", AT(blob_name) },
	{ "CodeBlob", "_size", AT(blob_size) },
	{ "CodeBlob", "_frame_size", AT(blob_frame_size) },
	{ "CodeBlob", "_frame_complete_offset", AT(blob_frame_complete) },
	{ "nmethod", "_compile_id", AT(compiled_id) },
	{ "nmethod", "_orig_pc_offset", AT(compiled_original_pc) },
	{ "nmethod", "_scopes_pcs_offset", AT(compiled_points) },
	{ "PcDesc", "_pc_offset", AT(point_offset) },
	{ "PcDesc", "_scope_decode_offset", AT(point_scope) },
	{ "PcDesc", "", AT(point_bytes) },
	{ "Method", "_constMethod", AT(method_constant) },
	{ "ConstMethod", "_constants", AT(constant_pool) },
	{ "ConstMethod", "_flags", AT(constant_flags) },
	{ "ConstMethod", "_flags._flags", AT(constant_flags) },
	{ "ConstMethod", "_code_size", AT(constant_code_size) },
	{ "ConstMethod", "_name_index", AT(constant_name) },
	{ "ConstMethod", "_constMethod_size", AT(constant_words) },
	{ "ConstMethod", "", AT(constant_bytes) },
	{ "ConstantPool", "_pool_holder", AT(pool_holder) },
	{ "ConstantPool", "_length", AT(pool_length) },
	{ "ConstantPool", "_source_file_name_index", AT(pool_source) },
	{ "ConstantPool", "", AT(pool_bytes) },
	{ "Klass", "_name", AT(class_name) },
	{ "Symbol", "_length", AT(symbol_length) },
	{ "Symbol", "_body", AT(symbol_body) },

	{ "CodeBlob", "_code_begin", AT(blob_code_begin), JOINED },
	{ "CodeBlob", "_code_end", AT(blob_code_end), JOINED },
	{ "CompiledMethod", "_method", AT(compiled_method), JOINED },
	{ "CompiledMethod", "_scopes_data_begin", AT(compiled_scopes), JOINED },
	{ "CompiledMethod", "_deopt_handler_begin", AT(compiled_deopt), JOINED },
	{ "CompiledMethod", "_deopt_mh_handler_begin", AT(compiled_deopt_handle), JOINED },
	{ "nmethod", "_verified_entry_point", AT(compiled_entry), JOINED },
	{ "nmethod", "_metadata_offset", AT(compiled_metadata), JOINED },
	{ "nmethod", "_dependencies_offset", AT(compiled_points_end), JOINED },

	{ "CodeBlob", "_code_offset", AT(blob_code_begin), SPLIT },
	{ "CodeBlob", "_data_offset", AT(blob_code_end), SPLIT },
	{ "CodeBlob", "_mutable_data", AT(compiled_metadata), SPLIT },
	{ "CodeBlob", "_relocation_size", AT(compiled_relocation_size), SPLIT },
	{ "nmethod", "_method", AT(compiled_method), SPLIT },
	{ "nmethod", "_scopes_data_offset", AT(compiled_scopes), SPLIT },
	{ "nmethod", "_deopt_handler_offset", AT(compiled_deopt), SPLIT },
	{ "nmethod", "_deopt_mh_handler_offset", AT(compiled_deopt_handle), SPLIT },
	{ "nmethod", "_verified_entry_offset", AT(compiled_entry), SPLIT },
	{ "nmethod", "_immutable_data", AT(compiled_tables), SPLIT },
	{ "nmethod", "_immutable_data_size", AT(compiled_tables_size), SPLIT },
};

struct findings {
	uint64_t values[ARRAY_SIZE(wanted)];
	bool found[ARRAY_SIZE(wanted)];
};

static void note(struct findings *findings, const char *type, const char *field, uint64_t value)
{
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		if (!strcmp(wanted[i].type, type) && !strcmp(wanted[i].field, field)) {
			findings->values[i] = value;
			findings->found[i] = true;
		}
	}
}

static void read_table(struct peek *peek, uint64_t row, bool of_fields, struct findings *findings)
{
	char type[MAX_NAME], field[MAX_NAME] = "";
	for (size_t i = 0; i < MAX_ENTRIES && peek_u64(peek, row); i++) {
		peek_text(peek, peek_u64(peek, row), type, sizeof(type));
		unsigned value = TYPE_SIZE;
		if (of_fields) {
			peek_text(peek, peek_u64(peek, row + FIELD_NAME), field, sizeof(field));
			value = peek_int(peek, row + FIELD_STATIC) ? FIELD_ADDRESS : FIELD_OFFSET;
		}
		note(findings, type, field, peek_u64(peek, row + value));
		row += of_fields ? FIELD_BYTES : TYPE_BYTES;
	}
}

static bool apply(struct layout *layout, const struct findings *findings)
{
	int other = layout->version->splits_methods ? JOINED : SPLIT;
	bool set[sizeof(*layout)] = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		if (wanted[i].versions != other && findings->found[i]) {
			memcpy((char *)layout + wanted[i].member, &findings->values[i], 8);
			set[wanted[i].member] = true;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		if (wanted[i].versions != other && !set[wanted[i].member])
			return false;
	return true;
}

bool layout_read(struct layout *layout, struct peek *peek, uint64_t structs, uint64_t types)
{
	struct findings findings = { 0 };
	read_table(peek, peek_u64(peek, structs), true, &findings);
	read_table(peek, peek_u64(peek, types), false, &findings);
	*layout = (struct layout){ 0 };
	if (findings.found[0])
		layout->major = (unsigned)peek_int(peek, findings.values[0]);
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (versions[i].major == layout->major)
			layout->version = &versions[i];
	if (layout->version && (peek->failed || !apply(layout, &findings)))
		layout->version = NULL;
	return layout->version;
}

// Pack200's UNSIGNED5: a byte of 192 or more is followed by another, which weighs 64 times as much.
uint32_t layout_take_number(const struct layout *layout, struct cursor *cursor)
{
	uint32_t sum = 0, byte = UINT8_MAX;
	for (unsigned i = 0; i < 5 && byte >= 192; i++) {
		byte = cursor_u8(cursor);
		sum += (byte - layout->version->skips_zero) << 6 * i;
	}
	return sum;
}
