// A flame graph as one SVG file, with its root at the top. It is complete without its script, which
// adds zoom and search where a browser opens the file by itself.
#include <inttypes.h>

#include "profile/markup.h"
#include "profile/writers.h"

// In pixels. page/svg.js reads the geometry from the drawing.
#define WIDTH 1200
#define MARGIN 10
#define HEADING 56
#define ROW 17
#define CHARACTER 7.3
#define NARROWEST 0.1

EMBEDDED_TEXT(svg_script, "svg.js");

static void append_label(struct buf *out, const char *name, double width)
{
	size_t room = (size_t)MAX((width - 6) / CHARACTER, 0), size = 0, before = 0;
	if (room < 3)
		return;
	for (size_t characters = 0; name[size] && characters < room; characters++)
		for (before = size++; (name[size] & 0xc0) == 0x80;)
			size++;
	markup_append_text(out, name, name[size] ? before : size);
	buf_puts(out, name[size] ? "\u2026" : "");
}

static void append_frame(struct buf *out, const struct tree *tree, const struct tree_node *node,
			 double left, double width)
{
	const char *name = tree_name(tree, node);
	int top = HEADING + node->depth * ROW;
	buf_puts(out, "<g><title>");
	markup_append_text(out, name, strlen(name));
	SCOPED(buf_deinit) struct buf amount = { 0 };
	measure_append_amount(&tree->measure, node->total, &amount);
	buf_puts(out, "\n");
	markup_append_text(out, buf_text(&amount), amount.size);
	buf_printf(out,
		   ", %.2f%%</title><rect x=\"%.3f\" y=\"%d\" width=\"%.3f\" height=\"%d\" "
		   "fill=\"#%06" PRIx32 "\"/><text x=\"%.1f\" y=\"%d\">",
		   100 * width / (WIDTH - 2 * MARGIN), left, top, width, ROW - 1,
		   markup_colour(tree, node), left + 3, top + 12);
	append_label(out, name, width);
	buf_puts(out, "</text></g>\n");
}

// Returns the depth of the deepest frame drawn.
static int append_frames(struct buf *out, const struct tree *tree)
{
	int deepest = 0;
	// For each depth, how much of the total lies to the left of the next frame there.
	SCOPED(mem_release) int64_t *before = mem_zeroed(UINT16_MAX + 2, sizeof(*before));
	double scale = (WIDTH - 2 * MARGIN) / (double)MAX(tree->nodes.items[0].total, 1);
	vec_each(node, &tree->nodes) {
		int64_t start = before[node->depth + 1] = before[node->depth];
		before[node->depth] += node->total;
		if ((double)node->total * scale < NARROWEST || out->size > OUTPUT_MAX_BYTES)
			continue;
		append_frame(out, tree, node, MARGIN + (double)start * scale,
			     (double)node->total * scale);
		deepest = MAX(deepest, node->depth);
	}
	return deepest;
}

bool svg_write(const struct profile *profile, const struct output_options *options, struct buf *out,
	       struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options, TREE_ONLY_POSITIVE, err))
		return false;
	SCOPED(buf_deinit) struct buf frames = { 0 };
	SCOPED(buf_deinit) struct buf summary = { 0 };
	int height = HEADING + (append_frames(&frames, &tree) + 1) * ROW + MARGIN;
	tree_append_summary(&tree, &summary);
	const char *title = options->title ? options->title : "Flame graph";

	buf_printf(out,
		   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		   "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		   "viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"12\">\n"
		   "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		   "<text x=\"%d\" y=\"24\" font-family=\"sans-serif\" font-size=\"17\">",
		   WIDTH, height, WIDTH, height, MARGIN);
	markup_append_text(out, title, strlen(title));
	buf_printf(out,
		   "</text>\n<text x=\"%d\" y=\"44\" font-family=\"sans-serif\" fill=\"#555\">",
		   MARGIN);
	markup_append_text(out, buf_text(&summary), summary.size);
	buf_printf(out,
		   "</text>\n<text id=\"search\" x=\"%d\" y=\"24\" font-family=\"sans-serif\" "
		   "text-anchor=\"end\" fill=\"#15c\"/>\n"
		   "<g id=\"frames\">\n",
		   WIDTH - MARGIN);
	buf_append(out, frames.data, frames.size);
	buf_printf(out, "</g>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", svg_script);
	return output_check_size(out->size, err);
}
