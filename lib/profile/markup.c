#include "profile/markup.h"

#include <xxhash.h>

#include "base/text.h"

void markup_append_text(struct buf *out, const char *text, size_t size)
{
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, text, size);
	for (const char *at = buf_text(&clean); *at; at++) {
		if (strchr("&<>\"'", *at)) {
			buf_printf(out, "&#%d;", *at);
		} else if (text_starts_with(at, "\xef\xbf\xbe") ||
			   text_starts_with(at, "\xef\xbf\xbf")) {
			buf_puts(out, "\ufffd"); // XML forbids these two, even escaped.
			at += 2;
		} else {
			buf_append(out, at, 1);
		}
	}
}

uint32_t markup_colour(const struct tree *tree, const struct tree_node *node)
{
	// Each kind runs between two light colours, on which black text reads well.
	static const uint32_t ranges[][2] = {
		[FRAME_NATIVE] = { 0xf2906b, 0xf8d878 }, [FRAME_KERNEL] = { 0x84b4e4, 0xb4d8f0 },
		[FRAME_MARKER] = { 0xd0d0d0, 0xe0e0e0 }, [FRAME_JIT] = { 0x84cc94, 0xc0e49c },
		[FRAME_PYTHON] = { 0x78ccbc, 0xb0e4d0 }, [FRAME_JAVA] = { 0x84cc94, 0xc0e49c },
	};
	const uint32_t *range = ranges[node->kind < ARRAY_SIZE(ranges) ? node->kind : FRAME_MARKER];
	const char *name = tree_name(tree, node);
	uint32_t shade = XXH32(name, strlen(name), 0) % 256, colour = 0;
	for (int shift = 0; shift < 24; shift += 8) {
		uint32_t from = range[0] >> shift & 0xff, to = range[1] >> shift & 0xff;
		colour |= (from * (255 - shade) + to * shade) / 255 << shift;
	}
	return colour;
}
