#include "symbols/go_names.h"

#include "symbols/frames.h"

#define VALUES_INLINE_INDEX 2 // PCDATA_InlTreeIndex
#define DATA_INLINE_TREE 3 // FUNCDATA_InlTree
#define DATA_INLINE_TREE_1_13 4
#define FLAG_WRITES_SP 2 // FuncFlagSPWrite
#define MAX_STEPS (1U << 20)
#define MAX_DEPTH 128

// What is used of runtime._func. Tables of values are offsets into go_table.values, or 0.
struct function {
	uint64_t start;
	uint32_t name, start_line;
	uint32_t frame_sizes, files, lines, inline_indexes;
	uint32_t first_file; // Its unit's place in go_table.unit_files.
	uint8_t flags;
	struct cursor inline_tree;
};

struct call {
	uint32_t name, start_line;
	uint64_t offset; // In the real function, of code whose file and line are this frame's.
};

static struct cursor read_inline_tree(const struct go_table *table, struct cursor c, unsigned count)
{
	unsigned wanted = table->format == GO_1_13 ? DATA_INLINE_TREE_1_13 : DATA_INLINE_TREE;
	if (wanted >= count || c.overrun)
		return (struct cursor){ 0 };
	cursor_take(&c, -c.pos & (table->field_size - 1), 1);
	cursor_take(&c, wanted, table->field_size);
	uint64_t place = go_table_field(table, &c);
	bool absent =
		table->format >= GO_1_18 ? place == UINT32_MAX || !table->function_data : !place;
	return absent || c.overrun ? (struct cursor){ 0 }
				   : image_at(table->image, table->function_data + place);
}

static bool find_function(const struct go_table *table, uint64_t address, struct function *out)
{
	if (!table->format || address < go_table_start(table, 0) ||
	    address >= go_table_start(table, table->count))
		return false;
	uint64_t low = 0, high = table->count;
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		if (go_table_start(table, middle) <= address)
			low = middle;
		else
			high = middle;
	}
	struct cursor c = cursor_from(table->index, (low * 2 + 1) * table->field_size);
	uint64_t offset = go_table_field(table, &c);
	c = cursor_from(table->functions, offset);

	*out = (struct function){ .start = table->text + go_table_field(table, &c) };
	out->name = cursor_u32(&c);
	cursor_take(&c, 2, sizeof(uint32_t));
	out->frame_sizes = cursor_u32(&c);
	out->files = cursor_u32(&c);
	out->lines = cursor_u32(&c);
	uint32_t value_tables = cursor_u32(&c);
	if (table->format >= GO_1_16)
		out->first_file = cursor_u32(&c);
	if (table->format >= GO_1_20)
		out->start_line = cursor_u32(&c);
	cursor_take(&c, 1, 1);
	out->flags = cursor_u8(&c);
	cursor_take(&c, 1, 1);
	unsigned data_count = cursor_u8(&c);
	// Before Go 1.13 the trees came in several layouts, with nothing to tell them apart.
	if (table->format >= GO_1_13 && value_tables > VALUES_INLINE_INDEX) {
		struct cursor index =
			cursor_from(c, c.pos + VALUES_INLINE_INDEX * sizeof(uint32_t));
		out->inline_indexes = cursor_u32(&index);
	}
	cursor_take(&c, value_tables, sizeof(uint32_t));
	out->inline_tree = read_inline_tree(table, c, data_count);
	return !c.overrun && out->start == go_table_start(table, low);
}

// A table is pairs of a change in the value and the length of code that has it. -1 where it ends.
static int32_t value_at(const struct go_table *table, uint32_t values, uint64_t offset)
{
	struct cursor c = cursor_from(table->values, values);
	uint32_t value = -1;
	uint64_t end = 0;
	for (uint32_t step = 0; values && step < MAX_STEPS; step++) {
		uint32_t change = cursor_uleb(&c);
		end += cursor_uleb(&c) * table->quantum;
		if ((!change && step) || c.overrun)
			break;
		value += change & 1 ? ~(change >> 1) : change >> 1;
		if (offset < end)
			return (int32_t)value;
	}
	return -1;
}

static const char *file_at(const struct go_table *table, const struct function *function,
			   uint64_t offset)
{
	int32_t number = value_at(table, function->files, offset);
	if (number < (table->format < GO_1_16))
		return "";
	struct cursor c = cursor_from(table->unit_files,
				      ((uint64_t)function->first_file + number) * sizeof(uint32_t));
	uint32_t place = cursor_u32(&c);
	return c.overrun ? "" : cursor_text_at(table->files, place);
}

// Fills `calls` from the innermost to the real function, and returns how many there are.
static size_t trace_calls(const struct go_table *table, const struct function *function,
			  uint64_t offset, struct call calls[static MAX_DEPTH])
{
	bool is_new = table->format >= GO_1_20;
	size_t count = 0;
	for (int32_t index; (index = value_at(table, function->inline_indexes, offset)) >= 0;) {
		struct cursor c =
			cursor_from(function->inline_tree, index * (is_new ? 16ULL : 20ULL));
		cursor_take(&c, is_new ? 1 : 3, sizeof(uint32_t));
		calls[count] = (struct call){ .name = cursor_u32(&c), .offset = offset };
		offset = cursor_u32(&c);
		calls[count].start_line = is_new ? cursor_u32(&c) : 0;
		if (c.overrun || !cursor_text_at(table->names, calls[count].name)[0] ||
		    ++count == MAX_DEPTH)
			return 0;
	}
	calls[count] = (struct call){ function->name, function->start_line, offset };
	return count + 1;
}

bool go_names(const struct go_table *table, uint64_t address, bool lines, struct binary_names *out)
{
	struct function function;
	// Padding has no frame size, and nor has C code that Go's linker placed among its own.
	if (!find_function(table, address, &function) ||
	    value_at(table, function.frame_sizes, address - function.start) < 0)
		return false;
	const char *name = cursor_text_at(table->names, function.name);
	if (!name[0])
		return false;

	struct call calls[MAX_DEPTH];
	size_t count = lines ? trace_calls(table, &function, address - function.start, calls) : 0;
	if (!count) {
		struct binary_frame *frame = frames_add(out);
		frame->name = frames_text(out, name);
	}
	for (struct binary_frame *frame; count && (frame = frames_add(out));) {
		const struct call *call = &calls[--count];
		frame->name = frames_text(out, cursor_text_at(table->names, call->name));
		frame->file = frames_text(out, file_at(table, &function, call->offset));
		int32_t line = value_at(table, function.lines, call->offset);
		frame->line = MAX(line, 0);
		frame->start_line = call->start_line;
	}
	return true;
}

bool go_frame(const struct go_table *table, uint64_t address, struct go_frame *out)
{
	struct function function;
	if (!find_function(table, address, &function))
		return false;
	out->name = cursor_text_at(table->names, function.name);
	out->size = value_at(table, function.frame_sizes, address - function.start);
	out->writes_sp = table->format >= GO_1_16 && (function.flags & FLAG_WRITES_SP);
	return out->size >= 0;
}
