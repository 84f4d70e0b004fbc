#include "runtimes/hotspot/method.h"

#include "base/text.h"
#include "base/vec.h"

#define HAS_LINE_TABLE 1
#define LAMBDA "$$Lambda"
#define SYMBOL_IDENTITY 0xffffffffffff0000U // A symbol's first word, less its count of references.

typedef VEC(struct method_line) line_list;

// Java's UTF-8 spells a character beyond 16 bits as two surrogates.
static void append_symbol_text(struct buf *out, const uint8_t *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		const uint8_t *at = text + i;
		if (size - i < 6 || at[0] != 0xed || at[1] >> 4 != 0xa || at[3] != 0xed ||
		    at[4] >> 4 != 0xb) {
			buf_append(out, at, 1);
			continue;
		}
		uint32_t high = (at[1] & 15U) << 6 | (at[2] & 63U);
		uint32_t low = (at[4] & 15U) << 6 | (at[5] & 63U);
		text_append_code_point(out, 0x10000 + (high << 10 | low));
		i += 5;
	}
}

static void read_symbol(const struct layout *layout, struct peek *peek, uint64_t symbol,
			struct buf *out)
{
	uint8_t text[METHOD_MAX_SYMBOL];
	size_t size = peek_u16(peek, symbol + layout->symbol_length);
	size = MIN(size, sizeof(text));
	peek_bytes(peek, symbol + layout->symbol_body, text, size);
	// No name holds a zero byte, and memory that has been put to another use is full of them.
	peek->failed |= !size || memchr(text, 0, size);
	append_symbol_text(out, text, size);
}

static void read_pool_symbol(const struct layout *layout, struct peek *peek, uint64_t pool,
			     uint64_t index, struct buf *out)
{
	peek->failed |= index >= peek_int(peek, pool + layout->pool_length);
	read_symbol(layout, peek, peek_u64(peek, pool + layout->pool_bytes + 8 * index), out);
}

void method_append_class(struct buf *out, const char *internal_name)
{
	const char *address = strstr(internal_name, "+0x"); // Of a hidden class.
	const char *lambda = strstr(internal_name, LAMBDA "$"); // Java 17 numbers them.
	size_t length = address ? (size_t)(address - internal_name) : strlen(internal_name);
	if (address && lambda && lambda < address)
		length = (size_t)(lambda - internal_name) + strlen(LAMBDA);
	for (size_t i = 0; i < length; i++)
		buf_append(out, internal_name[i] == '/' ? "." : internal_name + i, 1);
}

static uint32_t take_signed(const struct layout *layout, struct cursor *cursor)
{
	uint32_t number = layout_take_number(layout, cursor);
	return number >> 1 ^ -(number & 1);
}

// Each entry is a step from the one before: a byte for a small one, else 0xff and two numbers.
static void decode_lines(const struct layout *layout, struct cursor table, line_list *out)
{
	uint32_t bytecode = 0, line = 0;
	for (uint8_t step; (step = cursor_u8(&table));) {
		bytecode += step == 0xff ? take_signed(layout, &table) : step >> 3;
		line += step == 0xff ? take_signed(layout, &table) : step & 7;
		vec_push(out, (struct method_line){ (uint16_t)bytecode, (uint16_t)line });
	}
	if (table.overrun)
		out->count = 0;
}

static void read_lines(const struct layout *layout, struct peek *peek, uint64_t constant,
		       uint64_t table, line_list *out)
{
	if (!(peek_u16(peek, constant + layout->constant_flags) & HAS_LINE_TABLE))
		return;
	uint64_t size = constant + 8 * peek_int(peek, constant + layout->constant_words) - table;
	SCOPED(buf_deinit) struct buf bytes = { 0 };
	peek_range(peek, table, table + MIN(size, METHOD_MAX_LINE_TABLE), SIZE_MAX, &bytes);
	decode_lines(layout, cursor_over(bytes.data, bytes.size), out);
}

static void read_names(const struct layout *layout, struct peek *peek, uint64_t constant,
		       struct method *method)
{
	SCOPED(buf_deinit) struct buf class = { 0 };
	SCOPED(buf_deinit) struct buf name = { 0 };
	SCOPED(buf_deinit) struct buf file = { 0 };
	uint64_t pool = peek_u64(peek, constant + layout->constant_pool);
	uint64_t holder = peek_u64(peek, pool + layout->pool_holder);
	struct seal *seals = method->cached.seals;
	seals[1] = peek_seal(peek, constant + layout->constant_code_size, UINT32_MAX);
	seals[2] = peek_seal(peek, holder + layout->class_name, UINT64_MAX);
	seals[3] = peek_seal(peek, seals[2].value, SYMBOL_IDENTITY);
	read_symbol(layout, peek, seals[2].value, &class);
	const char *class_name = buf_text(&class), *slash = strrchr(class_name, '/');
	method_append_class(&name, class_name);
	buf_puts(&name, ".");
	read_pool_symbol(layout, peek, pool, peek_u16(peek, constant + layout->constant_name),
			 &name);
	uint64_t source = peek_u16(peek, pool + layout->pool_source);
	if (source) {
		buf_append(&file, class_name, slash ? (size_t)(slash + 1 - class_name) : 0);
		read_pool_symbol(layout, peek, pool, source, &file);
	}
	method->name = mem_string(buf_text(&name));
	method->file = mem_string(buf_text(&file));
	method->cached.bytes += name.size + file.size;
}

struct method *method_read(const struct layout *layout, struct peek *peek, uint64_t address)
{
	struct seal seal = peek_seal(peek, address + layout->method_constant, UINT64_MAX);
	uint64_t constant = seal.value, code = constant + layout->constant_bytes;
	uint64_t code_size = peek_u16(peek, constant + layout->constant_code_size);
	line_list lines = { 0 };
	read_lines(layout, peek, constant, code + code_size, &lines);
	size_t bytes = sizeof(struct method) + lines.count * sizeof(*lines.items);
	struct method *method = mem_zeroed(1, bytes);
	*method = (struct method){ { { seal }, bytes }, 1, address, code, code_size };
	vec_each(line, &lines)
		method->lines[method->line_count++] = *line;
	vec_free(&lines);
	read_names(layout, peek, constant, method);
	if (!peek->failed)
		return method;
	method_release(method);
	return NULL;
}

void method_release(struct method *method)
{
	if (!method || --method->refs)
		return;
	free(method->name);
	free(method->file);
	free(method);
}

uint32_t method_line(const struct method *method, int64_t bytecode)
{
	struct method_line best = { 0 };
	for (size_t i = 0; i < method->line_count; i++) {
		struct method_line entry = method->lines[i];
		if (entry.bytecode == MAX(bytecode, 0)) // A method's entry counts as -1.
			return entry.line;
		if (entry.bytecode < bytecode && entry.bytecode >= best.bytecode)
			best = entry;
	}
	return best.line;
}
