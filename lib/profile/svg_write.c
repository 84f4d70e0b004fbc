// A flame graph as one SVG file, with its root at the top. It is complete without its script, which
// adds zoom and search where a browser opens the file by itself.
#include "profile/svg_write.h"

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

static void append_frame(struct buf *out, const struct svg_drawing *drawing,
			 const struct tree_node *node, double left, double width)
{
	const struct tree *tree = drawing->tree;
	const char *name = tree_name(tree, node);
	int top = HEADING + node->depth * ROW;
	buf_puts(out, "<g><title>");
	markup_append_text(out, name, strlen(name));
	SCOPED(buf_deinit) struct buf amount = { 0 };
	uint32_t colour =
		drawing->paint(drawing->context, (uint32_t)(node - tree->nodes.items), &amount);
	buf_puts(out, "\n");
	markup_append_text(out, buf_text(&amount), amount.size);
	buf_printf(out,
		   "</title><rect x=\"%.3f\" y=\"%d\" width=\"%.3f\" height=\"%d\" "
		   "fill=\"#%06" PRIx32 "\"/><text x=\"%.1f\" y=\"%d\">",
		   left, top, width, ROW - 1, colour, left + 3, top + 12);
	append_label(out, name, width);
	buf_puts(out, "</text></g>\n");
}

// Returns the depth of the deepest frame drawn.
static int append_frames(struct buf *out, const struct svg_drawing *drawing, size_t limit)
{
	const struct tree *tree = drawing->tree;
	int deepest = 0;
	// For each depth, how much of the total lies to the left of the next frame there.
	SCOPED(mem_release) int64_t *before = mem_zeroed(UINT16_MAX + 2, sizeof(*before));
	double scale = (WIDTH - 2 * MARGIN) / (double)MAX(tree->nodes.items[0].total, 1);
	vec_each(node, &tree->nodes) {
		int64_t start = before[node->depth + 1] = before[node->depth];
		before[node->depth] += node->total;
		if ((double)node->total * scale < NARROWEST || out->size > limit)
			continue;
		append_frame(out, drawing, node, MARGIN + (double)start * scale,
			     (double)node->total * scale);
		deepest = MAX(deepest, node->depth);
	}
	return deepest;
}

void svg_draw(const struct svg_drawing *drawing, size_t limit, struct buf *out)
{
	SCOPED(buf_deinit) struct buf frames = { 0 };
	int height = HEADING + (append_frames(&frames, drawing, limit) + 1) * ROW + MARGIN;
	buf_printf(out,
		   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		   "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		   "viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"12\">\n"
		   "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		   "<text x=\"%d\" y=\"24\" font-family=\"sans-serif\" font-size=\"17\">",
		   WIDTH, height, WIDTH, height, MARGIN);
	markup_append_text(out, drawing->title, strlen(drawing->title));
	buf_printf(out,
		   "</text>\n<text x=\"%d\" y=\"44\" font-family=\"sans-serif\" fill=\"#555\">",
		   MARGIN);
	markup_append_text(out, drawing->summary, strlen(drawing->summary));
	buf_printf(out,
		   "</text>\n<text id=\"search\" x=\"%d\" y=\"24\" font-family=\"sans-serif\" "
		   "text-anchor=\"end\" fill=\"#15c\"/>\n"
		   "<g id=\"frames\">\n",
		   WIDTH - MARGIN);
	buf_append(out, frames.data, frames.size);
	buf_printf(out, "</g>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", svg_script);
}

static uint32_t paint_by_kind(const void *context, uint32_t at, struct buf *details)
{
	const struct tree *tree = context;
	const struct tree_node *node = &tree->nodes.items[at];
	measure_append_amount(&tree->measure, node->total, details);
	buf_printf(details, ", %.2f%%",
		   100 * (double)node->total / (double)MAX(tree->nodes.items[0].total, 1));
	return markup_colour(tree, node);
}

bool svg_write(const struct profile *profile, const struct output_options *options, struct buf *out,
	       struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options, TREE_ONLY_POSITIVE, err))
		return false;
	SCOPED(buf_deinit) struct buf summary = { 0 };
	tree_append_summary(&tree, &summary);
	struct svg_drawing drawing = { &tree, options->title ? options->title : "Flame graph",
				       buf_text(&summary), paint_by_kind, &tree };
	svg_draw(&drawing, OUTPUT_MAX_BYTES, out);
	return output_check_size(out->size, err);
}
