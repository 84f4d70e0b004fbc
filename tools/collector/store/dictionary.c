#include "tools/collector/store/dictionary.h"

#include "base/text.h"
#include "tools/collector/store/packing.h"

struct dictionary_extent dictionary_extent(const struct dictionary *dictionary)
{
	const struct profile *code = &dictionary->code;
	return (struct dictionary_extent){ code->strings.entries.count, code->modules.count,
					   code->functions.count,	code->frames.count,
					   code->stacks.count,		dictionary->stacks.count };
}

// Writes where a table's new rows start and how many there are, and then visits them.
#define each_new(row, out, table, first)                                        \
	pack_number(out, first);                                                \
	pack_number(out, (table).count - (first));                              \
	for (const __typeof__(*(table).items) *(row) = (table).items + (first); \
	     (row) < (table).items + (table).count; (row)++)

// Ids and addresses are mostly near those of the row before.
static void pack_change(struct buf *out, uint64_t value, uint64_t *last)
{
	pack_signed(out, (int64_t)(value - *last));
	*last = value;
}

static void write_tables(const struct dictionary *dictionary, const struct dictionary_extent *from,
			 struct buf *out)
{
	const struct profile *code = &dictionary->code;
	uint64_t name = 0, address = 0, function = 0, frame = 0, node = 0;
	each_new(row, out, code->strings.entries, from->strings)
	{
		pack_number(out, row->size);
		buf_append(out, row->data, row->size);
	}
	each_new(row, out, code->modules, from->modules)
	{
		pack_number(out, row->path);
		pack_number(out, row->build_id);
	}
	each_new(row, out, code->functions, from->functions)
	{
		pack_change(out, row->name, &name);
		pack_number(out, row->system_name);
		pack_number(out, row->file);
		pack_number(out, row->start_line);
	}
	each_new(row, out, code->frames, from->frames)
	{
		pack_change(out, row->address, &address);
		pack_change(out, row->function, &function);
		pack_number(out, row->module);
		pack_number(out, row->line);
		pack_number(out, row->entry_distance);
		pack_number(out, row->kind);
		pack_number(out, row->flags);
	}
	each_new(row, out, code->stacks, from->nodes)
	{
		pack_number(out, (size_t)(row - code->stacks.items) - row->parent);
		pack_change(out, row->frame, &frame);
	}
	each_new(row, out, dictionary->stacks, from->stacks)
	{
		pack_change(out, *row, &node);
	}
}

bool dictionary_write_chunk(const struct dictionary *dictionary,
			    const struct dictionary_extent *from, struct buf *out)
{
	if (dictionary->stacks.count == from->stacks)
		return false;
	SCOPED(buf_deinit) struct buf plain = { 0 };
	write_tables(dictionary, from, &plain);
	pack_number(out, PACK_VERSION);
	pack_compressed(out, &plain);
	return true;
}

static uint64_t look_of(const struct profile *code, uint32_t frame, struct buf *text)
{
	const struct profile_frame *row = &code->frames.items[frame];
	text->size = 0;
	profile_append_frame_name(code, frame, text);
	bool cut = row->kind == FRAME_MARKER && text_starts_with(buf_text(text), "[truncated");
	buf_append(text, "k", row->kind == FRAME_KERNEL);
	return (hash_bytes(text->data, text->size) & ~(uint64_t)LOOK_FLAGS) | (cut ? LOOK_CUT : 0) |
	       (row->function ? 0 : LOOK_UNNAMED) | (row->flags & FRAME_INLINED ? LOOK_INLINED : 0);
}

// Makes room without moving anything that a reader may be using.
static void *make_room(struct dictionary_copy *copy, void *items, size_t count, size_t *capacity,
		       size_t wanted, size_t size)
{
	if (wanted <= *capacity)
		return items;
	vec_push(&copy->outgrown, items);
	*capacity = MAX(wanted, *capacity * 2);
	return memcpy(mem_resize(NULL, *capacity, size), items, count * size);
}

static void add_looks(struct dictionary_copy *copy)
{
	const struct profile *code = &copy->dictionary.code;
	__typeof__(copy->dictionary.looks) *looks = &copy->dictionary.looks;
	looks->items = make_room(copy, looks->items, looks->count, &looks->capacity,
				 code->frames.count, sizeof(*looks->items));
	SCOPED(buf_deinit) struct buf text = { 0 };
	for (; looks->count < code->frames.count; looks->count++)
		looks->items[looks->count] = look_of(code, (uint32_t)looks->count, &text);

	__typeof__(copy->dictionary.stack_looks) *whole = &copy->dictionary.stack_looks;
	whole->items = make_room(copy, whole->items, whole->count, &whole->capacity,
				 code->stacks.count, 1);
	for (; whole->count < code->stacks.count; whole->count++) {
		const struct profile_stack *stack = &code->stacks.items[whole->count];
		whole->items[whole->count] =
			(looks->items[stack->frame] & (LOOK_CUT | LOOK_UNNAMED)) |
			(stack->parent ? whole->items[stack->parent] & LOOK_CUT : 0);
	}
}

void dictionary_copy_init(struct dictionary_copy *copy)
{
	*copy = (struct dictionary_copy){ 0 };
	struct profile *code = &copy->dictionary.code;
	vec_push(&code->strings.entries, (struct interned){ "" });
	vec_push(&code->modules, (struct profile_module){ 0 });
	vec_push(&code->functions, (struct profile_function){ 0 });
	vec_push(&code->frames, (struct profile_frame){ 0 });
	vec_push(&code->stacks, (struct profile_stack){ 0 });
	vec_push(&copy->dictionary.stacks, 0);
	vec_reserve(&copy->dictionary.looks, 1);
	vec_reserve(&copy->dictionary.stack_looks, 1);
	add_looks(copy);
}

void dictionary_copy_drop_outgrown(struct dictionary_copy *copy)
{
	vec_each(array, &copy->outgrown)
		free(*array);
	vec_free(&copy->outgrown);
}

void dictionary_copy_deinit(struct dictionary_copy *copy)
{
	struct profile *code = &copy->dictionary.code;
	dictionary_copy_drop_outgrown(copy);
	strtab_deinit(&code->strings);
	vec_free(&code->modules);
	vec_free(&code->functions);
	vec_free(&code->frames);
	vec_free(&code->stacks);
	vec_free(&copy->dictionary.stacks);
	vec_free(&copy->dictionary.looks);
	vec_free(&copy->dictionary.stack_looks);
}

size_t dictionary_copy_bytes(const struct dictionary_copy *copy)
{
	const struct profile *code = &copy->dictionary.code;
	return code->strings.arena.bytes + code->strings.entries.count * sizeof(struct interned) +
	       code->functions.count * sizeof(struct profile_function) +
	       code->frames.count * (sizeof(struct profile_frame) + sizeof(uint64_t)) +
	       code->stacks.count * (sizeof(struct profile_stack) + 1) +
	       copy->dictionary.stacks.count * sizeof(uint32_t);
}

struct reader {
	struct dictionary_copy *copy;
	struct cursor in;
	size_t at, end; // The row at hand, and the end of the table's rows in this chunk.
};

// Reads a table's heading. Rows that should have come before are made like row 0.
static void *begin_table(struct reader *r, void *items, size_t *count, size_t *capacity,
			 size_t size)
{
	uint64_t first = unpack_number(&r->in), rows = unpack_number(&r->in);
	r->in.overrun |=
		first > DICTIONARY_MAX_ROWS || rows > MIN(cursor_left(&r->in), DICTIONARY_MAX_ROWS);
	r->at = r->in.overrun ? 0 : first;
	r->end = r->in.overrun ? 0 : first + rows;
	items = make_room(r->copy, items, *count, capacity, r->end, size);
	r->copy->has_holes |= *count < r->at;
	while (*count < r->at)
		memcpy((char *)items + (*count)++ * size, items, size);
	return items;
}

#define each_row(r, table)                                                                    \
	for ((table).items = begin_table(r, (table).items, &(table).count, &(table).capacity, \
					 sizeof(*(table).items));                             \
	     (r)->at < (r)->end && !(r)->in.overrun; (r)->at++)

// A chunk repeats the rows of an earlier one whose write seemed to fail.
#define keep_row(r, table, row)                                   \
	do {                                                      \
		if ((r)->at == (table).count && !(r)->in.overrun) \
			(table).items[(table).count++] = (row);   \
	} while (0)

static uint32_t below(struct reader *r, uint64_t id, uint64_t limit)
{
	r->in.overrun |= id >= limit;
	return (uint32_t)id;
}

static uint32_t read_below(struct reader *r, uint64_t limit)
{
	return below(r, unpack_number(&r->in), limit);
}

static uint64_t read_change(struct reader *r, uint64_t *last)
{
	return *last += (uint64_t)unpack_signed(&r->in);
}

static void read_names(struct reader *r, struct profile *code)
{
	each_row(r, code->strings.entries)
	{
		size_t size = read_below(r, PROFILE_MAX_STRING + 1);
		const char *text = (const char *)cursor_take(&r->in, size, 1);
		r->in.overrun |= !text || !text_is_clean(text, size);
		keep_row(r, code->strings.entries,
			 ((struct interned){ arena_copy(&code->strings.arena, text, size), size }));
	}
	size_t strings = code->strings.entries.count;
	each_row(r, code->modules)
	{
		struct profile_module row = { read_below(r, strings) };
		row.build_id = read_below(r, strings);
		keep_row(r, code->modules, row);
	}
	uint64_t name = 0, any = UINT64_C(1) << 32;
	each_row(r, code->functions)
	{
		struct profile_function row = { below(r, read_change(r, &name), strings) };
		row.system_name = read_below(r, strings);
		row.file = read_below(r, strings);
		row.start_line = read_below(r, any);
		keep_row(r, code->functions, row);
	}
}

static void read_stacks(struct reader *r, struct dictionary *dictionary)
{
	struct profile *code = &dictionary->code;
	uint64_t address = 0, function = 0, frame = 0, node = 0, any = UINT64_C(1) << 32;
	each_row(r, code->frames)
	{
		struct profile_frame row = { read_change(r, &address) };
		row.function = below(r, read_change(r, &function), code->functions.count);
		row.module = read_below(r, code->modules.count);
		row.line = read_below(r, any);
		row.entry_distance = read_below(r, any);
		row.kind = read_below(r, FRAME_JAVA + 1);
		row.flags = read_below(r, any);
		keep_row(r, code->frames, row);
	}
	each_row(r, code->stacks)
	{
		struct profile_stack row = { below(r, r->at - unpack_number(&r->in), r->at) };
		row.frame = below(r, read_change(r, &frame), code->frames.count);
		keep_row(r, code->stacks, row);
	}
	each_row(r, dictionary->stacks)
	{
		uint32_t row = below(r, read_change(r, &node), code->stacks.count);
		keep_row(r, dictionary->stacks, row);
	}
}

bool dictionary_copy_add_chunk(struct dictionary_copy *copy, const void *data, size_t size,
			       struct error *err)
{
	struct cursor in = cursor_over(data, size);
	SCOPED(buf_deinit) struct buf plain = { 0 };
	if (!unpack_version(&in, err) || !unpack_compressed(&in, &plain, err))
		return false;
	struct reader r = { copy, cursor_over(plain.data, plain.size) };
	read_names(&r, &copy->dictionary.code);
	read_stacks(&r, &copy->dictionary);
	add_looks(copy);
	return !r.in.overrun || unpack_damaged(err);
}
