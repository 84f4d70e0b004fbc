// Folded text: "process;outermost;...;innermost COUNT", in the order of its bytes.
#include <inttypes.h>

#include "profile/tree.h"
#include "profile/writers.h"

#define COUNT_BYTES 22 // A space, a sign, 19 digits and the end of the line.

// The most that the lines can take.
static size_t measure_lines(const struct tree *tree, size_t *lengths)
{
	size_t bytes = 0;
	for (size_t i = 1; i < tree->nodes.count; i++) {
		const struct tree_node *node = &tree->nodes.items[i];
		lengths[i] = lengths[node->parent] + (node->depth > 1) +
			     tree->names.entries.items[node->name].size;
		bytes += node->self ? lengths[i] + COUNT_BYTES : 0;
	}
	return bytes;
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool folded_write(const struct profile *profile, const struct output_options *options,
		  struct buf *out, struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options, TREE_FOLDED_NAMES, err))
		return false;
	SCOPED(mem_release) size_t *lengths = mem_zeroed(tree.nodes.count, sizeof(*lengths));
	size_t bytes = measure_lines(&tree, lengths);
	if (!output_check_size(bytes, err))
		return false;

	// The tree's order is not quite the text's: "a.b 1" sorts between "a 1" and "a;b 1".
	SCOPED(arena_deinit) struct arena texts = { 0 };
	SCOPED(buf_deinit) struct buf line = { 0 };
	VEC(const char *) lines = { 0 };
	for (size_t i = 1; i < tree.nodes.count; i++) {
		const struct tree_node *node = &tree.nodes.items[i];
		const struct interned *name = &tree.names.entries.items[node->name];
		line.size = lengths[node->parent];
		if (node->depth > 1)
			buf_append(&line, ";", 1);
		buf_append(&line, name->data, name->size);
		if (node->self) {
			buf_printf(&line, " %" PRId64 "\n", node->self);
			vec_push(&lines, arena_copy(&texts, line.data, line.size));
		}
	}
	vec_sort(&lines, compare_lines);
	vec_each(text, &lines)
		buf_puts(out, *text);
	vec_free(&lines);
	return true;
}
