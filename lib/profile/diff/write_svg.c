// The differential flame graph: as wide as the after side, red where that grew and blue where it
// fell.
#include <math.h>

#include "profile/diff/write.h"
#include "profile/markup.h"
#include "profile/svg_write.h"

#define PARTS 1e12 // Of the whole, in which widths are drawn.
#define DEEPEST_CHANGE 0.3 // From this on, the colour is full.
#define SURE_ERRORS 4 // Growth within so many sampling errors is paler.
#define USUAL_TITLE "Differential flame graph"

static uint32_t paint(const void *context, uint32_t at, struct buf *details)
{
	const struct diff *diff = context;
	const double *totals = diff->nodes.items[at].total;
	buf_printf(details, "%s before, %s after: %s",
		   diff_amount_text(diff, diff_amount(diff, totals, DIFF_BEFORE)).text,
		   diff_amount_text(diff, diff_amount(diff, totals, DIFF_AFTER)).text,
		   diff_change_text(diff, totals).text);
	double growth = diff_growth(diff, totals), samples = 0;
	each_side(side) if (totals[side] > 0) samples +=
		totals[side] / diff->inputs[side].weight * diff->inputs[side].samples;
	double change = fabs(growth) / diff_width(diff, totals);
	double sureness = MIN(change * sqrt(samples) / 2 / SURE_ERRORS, 1);
	double depth = sqrt(MIN(change / DEEPEST_CHANGE, 1)) * sureness;
	uint32_t strong = 0xe8 + (uint32_t)(depth * 0x14), weak = 0xe8 - (uint32_t)(depth * 0x78);
	return growth > 0 ? strong << 16 | weak << 8 | weak
			  : weak << 16 | (weak + 0x10) << 8 | strong;
}

void diff_write_svg(const struct diff *diff, size_t limit, struct buf *out)
{
	// Its names are borrowed.
	struct tree tree = { .names = diff->texts };
	double whole = diff->nodes.items[0].total[DIFF_AFTER];
	vec_each(node, &diff->nodes) {
		double part = whole > 0 ? node->total[DIFF_AFTER] / whole : 0;
		vec_push(&tree.nodes,
			 (struct tree_node){ .total = (int64_t)(part * PARTS),
					     .name = diff->functions.items[node->function].name,
					     .depth = node->depth });
	}
	SCOPED(buf_deinit) struct buf summary = { 0 };
	diff_append_summary(diff, &summary);
	buf_puts(&summary, ". Widths are those after; red grew, and blue fell.");
	const char *title = diff->options.output.title;
	svg_draw(&(struct svg_drawing){ &tree, title ? title : USUAL_TITLE, buf_text(&summary),
					paint, diff },
		 limit, out);
	vec_free(&tree.nodes);
}

void diff_write_html(const struct diff *diff, size_t limit, struct buf *out)
{
	SCOPED(buf_deinit) struct buf table = { 0 };
	SCOPED(buf_deinit) struct buf drawing = { 0 };
	diff_write_top(diff, limit, &table);
	diff_write_svg(diff, limit, &drawing);
	const char *title = diff->options.output.title ? diff->options.output.title : USUAL_TITLE;
	buf_puts(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>");
	markup_append_text(out, title, strlen(title));
	buf_puts(out, "</title>\n<style>body { margin: 1em auto; max-width: 1200px }\n"
		      "svg { max-width: 100%; height: auto }\n"
		      "pre { margin: 1em 10px; overflow-x: auto }</style>\n");
	buf_puts(out, strstr(buf_text(&drawing), "<svg"));
	buf_puts(out, "<pre>");
	for (char *rest = buf_text(&table), *line; (line = strsep(&rest, "\n"));) {
		markup_append_text(out, line, strlen(line));
		buf_puts(out, "\n");
	}
	buf_puts(out, "</pre>\n</html>\n");
}
