#include "runtimes/hotspot/blob.h"

#include "base/map.h"
#include "base/text.h"

#define MAX_HEAPS 8
#define MAX_HOPS 4096
#define MAX_CODELETS 1024
#define MAX_FRAME_WORDS (1 << 20)
#define FREE_SEGMENT 0xff

struct prefix {
	const char *text;
	int kind;
};

static const struct prefix blob_kinds[] = {
	{ "nmethod", BLOB_COMPILED },
	{ "native nmethod", BLOB_NATIVE },
	{ "Interpreter", BLOB_INTERPRETER },
	{ "I2C/C2I adapters", BLOB_ADAPTER },
	{ "MethodHandles adapters", BLOB_ADAPTER },
	{ "vtable chunks", BLOB_DISPATCH },
	{ "InlineCacheBuffer", BLOB_DISPATCH },
	{ "SafepointBlob", BLOB_SAFEPOINT },
	{ "upcall_stub", BLOB_UPCALL },
	{ "UpcallStub", BLOB_UPCALL },
	{ "StubRoutines (continuation", BLOB_CONTINUATION },
	{ "", BLOB_STUB },
};

static const struct prefix codelet_kinds[] = {
	{ "method entry point", CODELET_ENTRY },
	{ "native method entry point", CODELET_ENTRY },
	{ "return entry points", CODELET_RETURN },
	{ "invoke return entry points", CODELET_RETURN },
	{ "deoptimization entry points", CODELET_RETURN },
	{ "exception handling", CODELET_THROW },
	{ "", CODELET_PLAIN },
};

static int kind_of(const struct prefix *prefixes, const char *name)
{
	while (!text_starts_with(name, prefixes->text))
		prefixes++;
	return prefixes->kind;
}

// A heap has a byte for each segment, which says how far to go back towards its block's first.
static uint64_t find_block(const struct layout *l, struct peek *peek, uint64_t address)
{
	uint64_t heaps = peek_u64(peek, l->at_heaps);
	uint64_t count = peek_int(peek, heaps + l->array_length);
	for (uint64_t i = 0; i < MIN(count, MAX_HEAPS); i++) {
		uint64_t heap = peek_u64(peek, peek_u64(peek, heaps + l->array_data) + 8 * i);
		uint64_t low = peek_u64(peek, heap + l->heap_memory + l->space_low);
		if (address < low ||
		    address >= peek_u64(peek, heap + l->heap_memory + l->space_high))
			continue;
		uint64_t map = peek_u64(peek, heap + l->heap_map + l->space_low);
		unsigned shift = peek_int(peek, heap + l->heap_shift) % 32;
		uint64_t segment = (address - low) >> shift;
		for (size_t hops = 0; hops < MAX_HOPS; hops++) {
			uint64_t back = peek_number(peek, map + segment, 1);
			if (!back)
				return low + (segment << shift);
			if (back == FREE_SEGMENT || back > segment)
				break;
			segment -= back;
		}
	}
	return 0;
}

// Later versions keep offsets from the blob where earlier ones keep addresses.
static uint64_t read_place(const struct layout *l, struct peek *peek, uint64_t blob, uint64_t field)
{
	return l->version->splits_methods ? blob + peek_int(peek, blob + field)
					  : peek_u64(peek, blob + field);
}

struct tables {
	const struct layout *layout;
	struct peek *peek;
	struct blob *blob;
	uint64_t metadata; // Addresses of methods, among other things.
	struct buf scopes;
	struct map scope_ids, method_ids; // Each one more than a position in the blob's.
};

static uint16_t add_method(struct tables *t, uint64_t address)
{
	uint64_t id = map_get(&t->method_ids, address);
	if (id)
		return (uint16_t)(id - 1);
	t->peek->failed |= t->blob->methods.count == BLOB_MAX_METHODS;
	vec_push(&t->blob->methods, (struct blob_method){ address });
	map_put(&t->method_ids, address, t->blob->methods.count);
	return (uint16_t)(t->blob->methods.count - 1);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
static uint32_t add_scope(struct tables *t, uint32_t offset, unsigned depth)
{
	uint64_t id = map_get(&t->scope_ids, offset);
	if (!offset || id) // Offset 0 stands for no scope.
		return (uint32_t)id - 1;
	struct cursor c = cursor_over(t->scopes.data, t->scopes.size);
	cursor_take(&c, offset, 1);
	uint32_t caller = layout_take_number(t->layout, &c);
	uint64_t method = layout_take_number(t->layout, &c);
	uint32_t bytecode = layout_take_number(t->layout, &c); // Plus one, so that entry is 0.
	t->peek->failed |= c.overrun || !method || depth == BLOB_MAX_INLINING;
	if (t->peek->failed)
		return BLOB_NO_SCOPE;
	struct scope scope = { add_scope(t, caller, depth + 1) };
	scope.method = add_method(t, peek_u64(t->peek, t->metadata + 8 * (method - 1)));
	scope.bytecode = bytecode && bytecode <= UINT16_MAX ? (uint16_t)(bytecode - 1) : 0;
	if (scope.caller == BLOB_NO_SCOPE)
		t->blob->own_method = scope.method;
	vec_push(&t->blob->scopes, scope);
	map_put(&t->scope_ids, offset, t->blob->scopes.count);
	return (uint32_t)t->blob->scopes.count - 1;
}

static uint32_t field_at(struct cursor row, uint64_t offset)
{
	cursor_take(&row, offset, 1);
	return cursor_u32(&row);
}

static void add_points(struct tables *t, struct cursor rows)
{
	const struct layout *l = t->layout;
	size_t size = MAX(l->point_bytes, 8);
	int64_t last = -1;
	for (const uint8_t *row; !t->peek->failed && (row = cursor_take(&rows, 1, size));) {
		uint32_t offset = field_at(cursor_over(row, size), l->point_offset);
		if (offset <= last || offset > t->blob->code.size) // The ends are marked so.
			continue;
		uint32_t scope = add_scope(t, field_at(cursor_over(row, size), l->point_scope), 0);
		if (scope != BLOB_NO_SCOPE)
			vec_push(&t->blob->points, (struct point){ offset, scope });
		last = offset;
	}
}

static void read_scopes(struct tables *t, uint64_t at)
{
	const struct layout *l = t->layout;
	struct peek *peek = t->peek;
	uint64_t points, points_end, scopes, scopes_end;
	if (l->version->splits_methods) {
		uint64_t tables = peek_u64(peek, at + l->compiled_tables);
		points = tables + peek_int(peek, at + l->compiled_points);
		scopes = points_end = tables + peek_int(peek, at + l->compiled_scopes);
		scopes_end = tables + peek_int(peek, at + l->compiled_tables_size);
		t->metadata = peek_u64(peek, at + l->compiled_metadata) +
			      peek_int(peek, at + l->compiled_relocation_size);
	} else {
		scopes = peek_u64(peek, at + l->compiled_scopes);
		points = scopes_end = at + peek_int(peek, at + l->compiled_points);
		points_end = at + peek_int(peek, at + l->compiled_points_end);
		t->metadata = at + peek_int(peek, at + l->compiled_metadata);
	}
	SCOPED(buf_deinit) struct buf rows = { 0 };
	peek_range(peek, points, points_end, BLOB_MAX_BYTES, &rows);
	peek_range(peek, scopes, scopes_end, BLOB_MAX_BYTES, &t->scopes);
	add_points(t, cursor_over(rows.data, rows.size));
}

static void read_compiled(const struct layout *l, struct peek *peek, uint64_t at, struct blob *blob)
{
	bool split = l->version->splits_methods;
	blob->cached.seals[2] = peek_seal(peek, at + l->compiled_id, UINT32_MAX);
	blob->entry = split ? blob->code.address + peek_u16(peek, at + l->compiled_entry)
			    : peek_u64(peek, at + l->compiled_entry);
	blob->frame_complete = blob->code.address + peek_u16(peek, at + l->blob_frame_complete);
	struct tables tables = { l, peek, blob };
	// Code that is about to be freed may have lost this, and then its scopes tell.
	uint64_t method = peek_u64(peek, at + l->compiled_method);
	if (method)
		add_method(&tables, method);
	if (blob->kind == BLOB_COMPILED) {
		blob->deopt_handlers[0] = read_place(l, peek, at, l->compiled_deopt);
		blob->deopt_handlers[1] = read_place(l, peek, at, l->compiled_deopt_handle);
		blob->original_pc = (int32_t)peek_int(peek, at + l->compiled_original_pc);
		read_scopes(&tables, at);
	}
	buf_deinit(&tables.scopes);
	map_deinit(&tables.scope_ids);
	map_deinit(&tables.method_ids);
	size_t bytes = 0;
	vec_each(entry, &blob->methods) {
		entry->method = peek->failed ? NULL : method_read(l, peek, entry->address);
		bytes += entry->method ? entry->method->cached.bytes : 0;
		peek->failed |= bytes > BLOB_MAX_BYTES;
	}
}

static void read_codelets(const struct layout *l, struct peek *peek, struct blob *blob)
{
	uint64_t queue = peek_u64(peek, l->at_interpreter);
	uint64_t buffer = peek_u64(peek, queue + l->queue_buffer);
	uint64_t at = buffer + peek_int(peek, queue + l->queue_begin);
	uint64_t end = buffer + peek_int(peek, queue + l->queue_end);
	while (at < end && !peek->failed) {
		char text[32];
		peek_text(peek, peek_u64(peek, at + l->codelet_description), text, sizeof(text));
		uint64_t next = at + peek_int(peek, at + l->codelet_size);
		vec_push(&blob->codelets,
			 (struct codelet){ at, next, kind_of(codelet_kinds, text) });
		peek->failed |= blob->codelets.count > MAX_CODELETS;
		at = next;
	}
}

static void read_code(const struct layout *l, struct peek *peek, uint64_t at, struct blob *blob)
{
	uint64_t start = read_place(l, peek, at, l->blob_code_begin);
	uint64_t end = read_place(l, peek, at, l->blob_code_end);
	peek->failed |= start < at || end <= start || end > blob->end || end - at > BLOB_MAX_BYTES;
	if (peek->failed)
		return;
	uint8_t *bytes = mem_resize(NULL, end - start, 1);
	peek_bytes(peek, start, bytes, end - start);
	blob->code = (struct code){ bytes, start, end - start };
}

struct blob *blob_read(const struct layout *l, struct peek *peek, uint64_t address)
{
	uint64_t block = find_block(l, peek, address), at = block + l->block_bytes;
	struct seal used = peek_seal(peek, block + l->block_used, UINT8_MAX);
	if (!block || !used.value)
		return NULL;
	struct seal name = peek_seal(peek, at + l->blob_name, UINT64_MAX);
	struct blob *blob = mem_zeroed(1, sizeof(*blob));
	*blob = (struct blob){ { { used, name } }, .start = block };
	peek_text(peek, name.value, blob->name, sizeof(blob->name));
	blob->kind = kind_of(blob_kinds, blob->name);
	blob->end = at + peek_int(peek, at + l->blob_size);
	uint64_t words = peek_int(peek, at + l->blob_frame_size);
	blob->frame_bytes = words < MAX_FRAME_WORDS ? (int32_t)(8 * words) : 0;
	blob->call_return = peek_u64(peek, l->at_call_return);
	read_code(l, peek, at, blob);
	if (blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE)
		read_compiled(l, peek, at, blob);
	else if (blob->kind == BLOB_INTERPRETER)
		read_codelets(l, peek, blob);
	blob->cached.bytes = sizeof(*blob) + blob->code.size + vec_bytes(&blob->methods) +
			     vec_bytes(&blob->scopes) + vec_bytes(&blob->points) +
			     vec_bytes(&blob->codelets);
	bool whole = !peek->failed && code_at(&blob->code, address, 1);
	peek_begin(peek); // The JVM has run on meanwhile.
	if (whole && peek_seals_hold(peek, blob->cached.seals))
		return blob;
	blob_destroy(blob);
	return NULL;
}

void blob_destroy(struct blob *blob)
{
	if (!blob)
		return;
	vec_each(entry, &blob->methods)
		method_release(entry->method);
	vec_free(&blob->methods);
	vec_free(&blob->scopes);
	vec_free(&blob->points);
	vec_free(&blob->codelets);
	free((void *)blob->code.bytes);
	free(blob);
}

uint32_t blob_scope_at(const struct blob *blob, uint64_t address)
{
	uint64_t offset = address - blob->code.address;
	for (size_t low = 0, high = blob->points.count; low < high;) {
		const struct point *middle = &blob->points.items[(low + high) / 2];
		if (middle->offset == offset)
			return middle->scope;
		if (middle->offset < offset)
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	}
	return BLOB_NO_SCOPE;
}

const struct codelet *blob_codelet_at(const struct blob *blob, uint64_t address)
{
	vec_each(codelet, &blob->codelets)
		if (address >= codelet->start && address < codelet->end)
			return codelet;
	return NULL;
}
