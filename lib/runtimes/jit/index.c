#include "runtimes/jit/index.h"

#define BLOCK_PIECES 64

struct piece_block {
	size_t count;
	struct piece pieces[BLOCK_PIECES]; // In order, and apart.
};

struct position {
	size_t block, at;
};

static uint64_t end_of(const struct piece *piece)
{
	return piece->start + piece->size;
}

void code_index_deinit(struct code_index *index)
{
	vec_each(block, &index->blocks)
		free(*block);
	vec_free(&index->blocks);
}

size_t code_index_bytes(const struct code_index *index)
{
	return vec_bytes(&index->blocks) + index->blocks.count * sizeof(struct piece_block);
}

// Of the first piece that ends after the address, or else just past the last piece.
static struct position search(const struct code_index *index, uint64_t address)
{
	size_t low = 0, high = index->blocks.count - 1;
	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct piece_block *block = index->blocks.items[middle];
		if (end_of(&block->pieces[block->count - 1]) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	struct position found = { low };
	const struct piece_block *block = index->blocks.items[low];
	for (high = block->count; found.at < high;) {
		size_t middle = (found.at + high) / 2;
		if (end_of(&block->pieces[middle]) <= address)
			found.at = middle + 1;
		else
			high = middle;
	}
	return found;
}

// The first piece within [start, end), or NULL.
static struct piece *first_within(const struct code_index *index, uint64_t start, uint64_t end,
				  struct position *position)
{
	if (!index->blocks.count)
		return NULL;
	*position = search(index, start);
	struct piece_block *block = index->blocks.items[position->block];
	struct piece *piece = &block->pieces[position->at];
	return position->at < block->count && piece->start < end ? piece : NULL;
}

struct piece *code_index_find(const struct code_index *index, uint64_t address)
{
	return first_within(index, address, address + 1, &(struct position){ 0 });
}

static struct piece_block *open_block(struct code_index *index, size_t at)
{
	vec_open(&index->blocks, at); // NOLINT(bugprone-sizeof-expression)
	return index->blocks.items[at] = mem_zeroed(1, sizeof(struct piece_block));
}

// Nothing may overlap the piece.
static void insert(struct code_index *index, struct piece piece)
{
	struct position p = { 0 };
	if (index->blocks.count)
		p = search(index, piece.start);
	struct piece_block *block =
		index->blocks.count ? index->blocks.items[p.block] : open_block(index, 0);
	if (block->count == BLOCK_PIECES) {
		// Code is mostly laid down in order, which should leave full blocks behind it.
		size_t kept = MAX(p.at, BLOCK_PIECES / 2);
		struct piece_block *next = open_block(index, p.block + 1);
		next->count = BLOCK_PIECES - kept;
		memcpy(next->pieces, block->pieces + kept, next->count * sizeof(piece));
		block->count = kept;
		if (kept == BLOCK_PIECES) {
			block = next;
			p.at = 0;
		}
	}
	memmove(block->pieces + p.at + 1, block->pieces + p.at,
		(block->count++ - p.at) * sizeof(piece));
	block->pieces[p.at] = piece;
}

static void erase(struct code_index *index, struct position p)
{
	struct piece_block *block = index->blocks.items[p.block];
	memmove(block->pieces + p.at, block->pieces + p.at + 1,
		(--block->count - p.at) * sizeof(struct piece));
	if (block->count)
		return;
	free(block);
	vec_remove(&index->blocks, p.block, 1); // NOLINT(bugprone-sizeof-expression)
}

// Returns whether anything was there.
static bool carve(struct code_index *index, uint64_t start, uint64_t end)
{
	bool any = false;
	struct position position;
	for (struct piece *old; (old = first_within(index, start, end, &position)); any = true) {
		struct piece rest = *old;
		if (old->start < start)
			old->size = (uint32_t)(start - old->start);
		else
			erase(index, position);
		if (end_of(&rest) > end) {
			uint32_t cut = (uint32_t)(end - rest.start);
			rest.start = end;
			rest.size -= cut;
			rest.skew += cut;
			insert(index, rest);
		}
	}
	return any;
}

void code_index_remove(struct code_index *index, uint64_t start, uint64_t end)
{
	carve(index, start, end);
}

void code_index_add(struct code_index *index, struct piece piece)
{
	piece.reused = carve(index, piece.start, end_of(&piece));
	insert(index, piece);
}

static int dearest_first(const void *a, const void *b)
{
	const struct piece *x = a, *y = b;
	return x->sampled != y->sampled ? COMPARE(y->sampled, x->sampled)
					: COMPARE(y->offset, x->offset);
}

static int lowest_first(const void *a, const void *b)
{
	return COMPARE(((const struct piece *)a)->start, ((const struct piece *)b)->start);
}

size_t code_index_thin(struct code_index *index, size_t bytes)
{
	VEC(struct piece) all = { 0 };
	vec_each(block, &index->blocks)
		for (size_t i = 0; i < (*block)->count; i++)
			vec_push(&all, (*block)->pieces[i]);
	code_index_deinit(index);
	size_t before = all.count;
	vec_sort(&all, dearest_first);
	all.count = MIN(before, bytes / sizeof(struct piece_block) * BLOCK_PIECES);
	vec_sort(&all, lowest_first);
	vec_each(piece, &all)
		insert(index, *piece);
	size_t dropped = before - all.count;
	vec_free(&all);
	return dropped;
}
