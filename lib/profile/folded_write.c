// Folded text: "process;outermost;...;innermost COUNT", in the order of its bytes.
#include <inttypes.h>
#include <stdio.h>

#include "profile/tree.h"
#include "profile/writers.h"

#define COUNT_BYTES 22 // A space, a sign, 19 digits and the end of the line.

// What follows the path of a node's parent: its own line, as "name 12\n", or "name;" and then the
// lines of its children. No part starts with another, so parts sort as all their lines do.
struct part {
	const struct interned *name;
	uint32_t node;
	uint32_t path_size; // Of its parent's path, with the semicolon.
	uint8_t tail_size;
	char tail[COUNT_BYTES + 1];
};

struct writer {
	const struct tree *tree;
	uint32_t *descendants; // How many each node has. They follow it.
	VEC(struct part) waiting; // The last is written next.
	struct buf path;
};

// The most that the lines can take.
static size_t measure_lines(const struct tree *tree)
{
	SCOPED(mem_release) size_t *lengths = mem_zeroed(tree->nodes.count, sizeof(*lengths));
	size_t bytes = 0;
	for (size_t i = 1; i < tree->nodes.count; i++) {
		const struct tree_node *node = &tree->nodes.items[i];
		lengths[i] = lengths[node->parent] + (node->depth > 1) +
			     tree->names.entries.items[node->name].size;
		bytes += node->self ? lengths[i] + COUNT_BYTES : 0;
	}
	return bytes;
}

static uint8_t byte_of(const struct part *part, size_t at)
{
	size_t size = part->name->size;
	return (uint8_t)(at < size ? part->name->data[at] : part->tail[at - size]);
}

static int last_first(const void *left, const void *right)
{
	const struct part *a = right, *b = left;
	size_t at = MIN(a->name->size, b->name->size);
	int order = memcmp(a->name->data, b->name->data, at);
	while (!order && byte_of(a, at) && byte_of(a, at) == byte_of(b, at))
		at++;
	return order ? order : byte_of(a, at) - byte_of(b, at);
}

static void add_parts(struct writer *w, uint32_t parent)
{
	size_t first = w->waiting.count;
	for (uint32_t i = parent + 1; i <= parent + w->descendants[parent];
	     i += w->descendants[i] + 1) {
		const struct tree_node *node = &w->tree->nodes.items[i];
		struct part part = { &w->tree->names.entries.items[node->name], i,
				     (uint32_t)w->path.size, 1, ";" };
		if (w->descendants[i])
			vec_push(&w->waiting, part);
		if (!node->self)
			continue;
		part.tail_size = (uint8_t)snprintf(part.tail, sizeof(part.tail), " %" PRId64 "\n",
						   node->self);
		vec_push(&w->waiting, part);
	}
	if (w->waiting.count - first > 1)
		qsort(w->waiting.items + first, w->waiting.count - first, sizeof(struct part),
		      last_first);
}

bool folded_write(const struct profile *profile, const struct output_options *options,
		  struct buf *out, struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options, TREE_FOLDED_NAMES, err))
		return false;
	if (!output_check_size(measure_lines(&tree), err))
		return false;

	struct writer w = { &tree, mem_zeroed(tree.nodes.count, sizeof(*w.descendants)) };
	for (size_t i = tree.nodes.count - 1; i > 0; i--)
		w.descendants[tree.nodes.items[i].parent] += w.descendants[i] + 1;
	for (add_parts(&w, 0); w.waiting.count;) {
		struct part part = w.waiting.items[--w.waiting.count];
		w.path.size = part.path_size;
		buf_append(&w.path, part.name->data, part.name->size);
		buf_append(&w.path, part.tail, part.tail_size);
		if (part.tail[0] == ';')
			add_parts(&w, part.node);
		else
			buf_append(out, w.path.data, w.path.size);
	}
	free(w.descendants);
	vec_free(&w.waiting);
	buf_deinit(&w.path);
	return true;
}
