// The drawing behind the svg format, for flame graphs that have other colours.
#pragma once

#include "profile/tree.h"

struct svg_drawing {
	const struct tree *tree; // Only its names, and its nodes' names, depths and totals.
	const char *title, *summary;
	// Gives a node's colour as 0xRRGGBB, and appends what its tooltip says of its amount.
	uint32_t (*paint)(const void *context, uint32_t node, struct buf *details);
	const void *context;
};

// It leaves out the remaining frames once it has appended more than `limit` bytes.
void svg_draw(const struct svg_drawing *drawing, size_t limit, struct buf *out);
