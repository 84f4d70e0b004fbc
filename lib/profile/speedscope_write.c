// speedscope's own JSON: one sampled profile, with a weighted sample for each distinct stack.
#include <inttypes.h>

#include "base/text.h"
#include "profile/tree.h"
#include "profile/writers.h"

static void append_frames(const struct tree *tree, struct buf *out)
{
	vec_each(name, &tree->names.entries) {
		buf_puts(out, name == tree->names.entries.items ? "{\"name\":" : ",\n{\"name\":");
		text_append_json(out, name->data);
		buf_puts(out, "}");
	}
}

static bool append_samples(const struct tree *tree, struct buf *out, struct error *err)
{
	SCOPED(mem_release) size_t *lengths = mem_zeroed(UINT16_MAX + 1, sizeof(*lengths));
	SCOPED(buf_deinit) struct buf path = { 0 };
	SCOPED(buf_deinit) struct buf weights = { 0 };
	buf_puts(out, "\"samples\":[");
	for (size_t i = 1; i < tree->nodes.count; i++) {
		const struct tree_node *node = &tree->nodes.items[i];
		path.size = lengths[node->depth - 1];
		buf_printf(&path, "%s%" PRIu32, path.size ? "," : "", node->name);
		lengths[node->depth] = path.size;
		if (!node->self)
			continue;
		buf_printf(out, "%s\n[%s]", weights.size ? "," : "", buf_text(&path));
		buf_printf(&weights, "%s%" PRId64, weights.size ? "," : "", node->self);
		if (!output_check_size(out->size, err))
			return false;
	}
	buf_printf(out, "],\n\"weights\":[%s]", buf_text(&weights));
	return true;
}

bool speedscope_write(const struct profile *profile, const struct output_options *options,
		      struct buf *out, struct error *err)
{
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, options, TREE_ONLY_POSITIVE, err))
		return false;
	SCOPED(buf_deinit) struct buf summary = { 0 };
	tree_append_summary(&tree, &summary);
	const char *title = options->title ? options->title : buf_text(&summary);
	const char *unit = tree.measure.unit;
	if (strcmp(unit, "nanoseconds") != 0 && strcmp(unit, "microseconds") != 0 &&
	    strcmp(unit, "milliseconds") != 0 && strcmp(unit, "bytes") != 0)
		unit = "none";

	buf_puts(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
		      "\"exporter\":\"perfsnap@" PERFSNAP_VERSION "\",\"name\":");
	text_append_json(out, title);
	buf_puts(out, ",\n\"shared\":{\"frames\":[\n");
	append_frames(&tree, out);
	buf_puts(out, "]},\n\"profiles\":[{\"type\":\"sampled\",\"name\":");
	text_append_json(out, title);
	buf_printf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRId64 ",\n", unit,
		   tree.nodes.items[0].total);
	if (!append_samples(&tree, out, err))
		return false;
	buf_puts(out, "}]}\n");
	return true;
}
