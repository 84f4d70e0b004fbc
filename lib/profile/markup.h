// What the SVG and HTML outputs share.
#pragma once

#include "profile/tree.h"

// Defines `name` as the text of a file in page/, with a NUL after it. mk/page.mk lists the files.
#define EMBEDDED_TEXT(name, file)                                               \
	__asm__(".pushsection .rodata." #name ", \"a\"\n" #name ":\n"           \
		".incbin \"lib/profile/page/" file "\"\n.byte 0\n.popsection"); \
	extern const char(name)[] __attribute__((visibility("hidden")))

// Appends any bytes as text that is safe in an element or a quoted attribute, of XML or HTML.
void markup_append_text(struct buf *out, const char *text, size_t size);

// A frame's colour, as 0xRRGGBB: the hue by its kind, and the shade by its name.
uint32_t markup_colour(const struct tree *tree, const struct tree_node *node);
