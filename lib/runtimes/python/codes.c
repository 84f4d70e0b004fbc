#include "runtimes/python/codes.h"

#include "base/text.h"
#include "runtimes/python/lines.h"

#define MODULE "[python]"
#define ELLIPSIS "\xe2\x80\xa6"
#define REPLACEMENT 0xfffd
#define UNKNOWN_CODE 0 // As a key among the sites.

struct code {
	uint64_t id;
	int64_t used;
	uint32_t serial; // Its sites are under it.
	uint32_t bytes;
	struct python_lines lines;
	const char *name, *file;
	uint8_t data[];
};

void python_codes_deinit(struct python_codes *codes)
{
	map_each(slot, &codes->by_id)
		free((void *)(uintptr_t)slot->value);
	map_deinit(&codes->by_id);
	sites_deinit(&codes->sites);
	*codes = (struct python_codes){ 0 };
}

size_t python_codes_bytes(const struct python_codes *codes)
{
	return codes->bytes + map_bytes(&codes->by_id) + sites_bytes(&codes->sites);
}

static void forget(struct python_codes *codes, struct code *code)
{
	map_remove(&codes->by_id, code->id);
	codes->bytes -= code->bytes;
	free(code);
}

static int compare_use(const void *a, const void *b)
{
	return COMPARE((*(struct code *const *)a)->used, (*(struct code *const *)b)->used);
}

// Forgets those last used before `time`, and then the oldest until only `bytes` are left.
static void prune(struct python_codes *codes, int64_t time, size_t bytes)
{
	VEC(struct code *) doomed = { 0 };
	map_each(slot, &codes->by_id) {
		struct code *code = (struct code *)(uintptr_t)slot->value;
		if (code->used < time || codes->bytes > bytes)
			vec_push(&doomed, code);
	}
	vec_sort(&doomed, compare_use);
	vec_each(code, &doomed)
		if ((*code)->used < time || codes->bytes > bytes)
			forget(codes, *code);
	vec_free(&doomed);
}

void python_codes_expire(struct python_codes *codes)
{
	size_t before = codes->by_id.count;
	prune(codes, codes->latest - 2 * PYTHON_RESEND_TIME, SIZE_MAX);
	if (codes->by_id.count < before / 2)
		sites_clear(&codes->sites);
}

void python_codes_limit_sites(struct python_codes *codes)
{
	if (sites_bytes(&codes->sites) > PYTHON_SITES_BUDGET)
		sites_clear(&codes->sites);
}

static void append_character(struct buf *out, uint32_t point)
{
	// Python keeps the bytes of a path that it could not decode as these surrogates.
	if (point >= 0xdc80 && point <= 0xdcff)
		buf_append(out, &(uint8_t){ (uint8_t)point }, 1);
	else if (!point || (point >= 0xd800 && point <= 0xdfff) || point > 0x10ffff)
		text_append_code_point(out, REPLACEMENT);
	else
		text_append_code_point(out, point);
}

static const char *decode_text(struct buf *out, struct python_part part, struct cursor bytes)
{
	if (part.cut && part.size)
		buf_puts(out, ELLIPSIS);
	while (cursor_left(&bytes))
		append_character(out, part.width == 1	? cursor_u8(&bytes)
				      : part.width == 2 ? cursor_u16(&bytes)
							: cursor_u32(&bytes));
	return buf_text(out);
}

// A function can be renamed, as functools.wraps() does to a wrapper. It then says nothing of its
// code.
static bool qualifies(const char *qualified, const char *name)
{
	size_t whole = strlen(qualified), tail = strlen(name);
	return tail && whole > tail && qualified[whole - tail - 1] == '.' &&
	       text_ends_with(qualified, name);
}

static struct code *code_create(const struct python_code *head, const struct cursor *parts)
{
	SCOPED(buf_deinit) struct buf plain = { 0 }, qualified = { 0 }, file = { 0 };
	decode_text(&plain, head->parts[PYTHON_NAME], parts[PYTHON_NAME]);
	decode_text(&qualified, head->parts[PYTHON_FUNCTION_NAME], parts[PYTHON_FUNCTION_NAME]);
	decode_text(&file, head->parts[PYTHON_FILE], parts[PYTHON_FILE]);
	struct buf *name = qualifies(buf_text(&qualified), buf_text(&plain)) ? &qualified : &plain;

	struct cursor table = parts[PYTHON_LINES];
	size_t bytes = sizeof(struct code) + table.size + name->size + file.size + 2;
	struct code *code = mem_zeroed(1, bytes);
	code->id = head->id;
	code->bytes = (uint32_t)bytes;
	table.data = memcpy(code->data, table.data, table.size);
	code->lines = (struct python_lines){ head->line_format, head->first_line, table,
					     head->parts[PYTHON_LINES].cut };
	code->name = memcpy(code->data + table.size, buf_text(name), name->size);
	code->file = memcpy(code->data + table.size + name->size + 1, buf_text(&file), file.size);
	return code;
}

static bool split(struct cursor section, struct python_code *head, struct cursor *parts)
{
	cursor_copy(&section, head, sizeof(*head));
	for (size_t i = 0; i < PYTHON_PARTS; i++) {
		struct python_part part = head->parts[i];
		if (part.size && ((part.width != 1 && part.width != 2 && part.width != 4) ||
				  part.size % part.width))
			return false;
		parts[i] = cursor_over(cursor_take(&section, (part.size + 7U) / 8, 8), part.size);
	}
	return !section.overrun;
}

bool python_codes_add(struct python_codes *codes, struct cursor section, int64_t time)
{
	struct python_code head;
	struct cursor parts[PYTHON_PARTS];
	if (!split(section, &head, parts))
		return false;
	codes->latest = MAX(time, 0);
	struct code *code = code_create(&head, parts);
	struct code *known = map_get_pointer(&codes->by_id, head.id);
	// The same code comes with more only if its function or its lines were out of reach before.
	if (known && known->bytes >= code->bytes) {
		known->used = time;
		free(code);
		return true;
	}
	if (known)
		forget(codes, known);
	if (codes->bytes > PYTHON_CODES_BUDGET)
		prune(codes, INT64_MIN, PYTHON_CODES_BUDGET / 4 * 3);
	code->used = time;
	codes->last_serial = codes->last_serial % UINT32_MAX + 1;
	code->serial = codes->last_serial;
	codes->bytes += code->bytes;
	map_put_pointer(&codes->by_id, head.id, code);
	return true;
}

struct site *python_codes_site(struct python_codes *codes, const struct python_frame *frame,
			       int64_t time)
{
	struct sites *sites = &codes->sites;
	struct code *code = map_get_pointer(&codes->by_id, frame->code);
	uint64_t key = UNKNOWN_CODE;
	if (code && *code->name) {
		code->used = time;
		key = (uint64_t)code->serial << 32 | (uint32_t)frame->instruction;
	}
	struct site *site = sites_find(sites, key);
	if (site)
		return site;
	if (!sites->path)
		sites_describe(sites, MODULE, &(struct build_id){ 0 });
	site = sites_add(sites, key, 0, NULL);
	if (code && *code->name)
		site->frames[0] = (struct site_frame){
			.name = sites_text(sites, code->name),
			.file = sites_text(sites, code->file),
			.line = python_line(code->lines, frame->instruction),
			.start_line = (uint32_t)MAX(code->lines.first_line, 0),
		};
	return site;
}
