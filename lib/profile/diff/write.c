#include "profile/diff/write.h"

#include <errno.h>
#include <math.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"

const char *const diff_noise_names[] = { "sampling", "slices", "replicas", "functions" };

static const struct diff_format formats[] = {
	{ "top", ".top", PLAIN_TEXT, diff_write_top },
	{ "json", ".json", "application/json", diff_write_json },
	{ "folded", ".folded", PLAIN_TEXT, diff_write_folded },
	{ "svg", ".svg", "image/svg+xml", diff_write_svg },
	{ "html", ".html", "text/html; charset=utf-8", diff_write_html },
};

const struct diff_format *diff_format_named(const char *name, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (strcmp(formats[i].name, name) == 0)
			return &formats[i];
	error_format(err, EINVAL,
		     "a diff has no format \"%.64s\"; choose from top, json, folded, svg, html",
		     name);
	return NULL;
}

const struct diff_format *diff_format_for_path(const char *path)
{
	const char *extension = strrchr(path, '.');
	for (size_t i = 0; extension && i < ARRAY_SIZE(formats); i++)
		if (strcasecmp(formats[i].extension, extension) == 0)
			return &formats[i];
	return NULL;
}

bool diff_write(const struct diff *diff, const struct diff_format *format, size_t limit,
		struct buf *out, struct error *err)
{
	format->write(diff, limit, out);
	return out->size <= limit ||
	       error_set(err, EFBIG,
			 "the output is larger than the limit of %s; select fewer samples",
			 units_size((int64_t)limit).text);
}

const char *diff_per(const struct diff *diff)
{
	return diff->options.work[DIFF_AFTER]  ? "work"
	       : diff->inputs[DIFF_AFTER].runs ? "run"
					       : "second";
}

size_t diff_rows(const struct diff *diff)
{
	size_t rows = diff->options.output.rows;
	return rows ? MIN(rows, diff->ranked.count) : diff->ranked.count;
}

uint32_t *diff_path(const struct diff *diff, uint32_t node)
{
	const struct diff_node *nodes = diff->nodes.items;
	uint32_t *path = mem_zeroed(nodes[node].depth + 1U, sizeof(*path));
	for (; node; node = nodes[node].parent)
		path[nodes[node].depth - 1] = node;
	return path;
}

// As difffolded.pl writes it. The before side is scaled to the after side's length or work.
void diff_write_folded(const struct diff *diff, size_t limit, struct buf *out)
{
	const struct diff_input *after = &diff->inputs[DIFF_AFTER];
	double scale = after->divisor;
	if (diff->cpu_time && after->weight > 0)
		scale *= after->samples / after->weight;
	SCOPED(mem_release) size_t *lengths = mem_zeroed(diff->nodes.count, sizeof(*lengths));
	SCOPED(buf_deinit) struct buf line = { 0 };
	double carries[DIFF_SIDES] = { 0 };
	for (size_t i = 1; i < diff->nodes.count && out->size <= limit; i++) {
		const struct diff_node *node = &diff->nodes.items[i];
		const char *name = diff_name(diff, node->function);
		line.size = lengths[node->parent];
		buf_puts(&line, node->parent ? ";" : name[strspn(name, " ")] == '#' ? "\\" : "");
		for (; *name; name++)
			buf_append(&line, *name == ';' ? ":" : name, 1);
		lengths[i] = line.size;
		double counts[DIFF_SIDES];
		each_side(side)
		{
			double exact = diff_amount(diff, node->self, side) * scale;
			counts[side] = exact > 0 ? floor(exact + carries[side] + 0.5) : 0;
			carries[side] += exact - counts[side];
		}
		if (counts[DIFF_BEFORE] + counts[DIFF_AFTER] > 0)
			buf_printf(out, "%s %.0f %.0f\n", buf_text(&line), counts[DIFF_BEFORE],
				   counts[DIFF_AFTER]);
	}
}
