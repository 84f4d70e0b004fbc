// Puts the page's files into the collector. mk/web.mk builds them first.
#include "tools/collector/collector.h"

#define EMBED(name, path)                                                       \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n" #name \
		"_end:\n.popsection");                                          \
	extern const char(name)[] __attribute__((visibility("hidden"))),        \
		name##_end[] __attribute__((visibility("hidden")))

EMBED(page_html, "tools/web/src/index.html");
EMBED(page_icon, "tools/web/src/icon.svg");
EMBED(page_script, "build/web/page.js");
EMBED(page_style, "build/web/page.css");

const struct page_file page_files[] = {
	{ "/", "text/html; charset=utf-8", page_html, page_html_end },
	{ "/icon.svg", "image/svg+xml", page_icon, page_icon_end },
	{ "/page.js", "text/javascript; charset=utf-8", page_script, page_script_end },
	{ "/page.css", "text/css; charset=utf-8", page_style, page_style_end },
	{ 0 },
};
