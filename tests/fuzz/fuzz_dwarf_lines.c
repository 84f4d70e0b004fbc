// DWARF's line tables. The input is also the section of texts that they refer to.
#include "symbols/dwarf_lines.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct image image = { 0 };
	struct dwarf_file file = { .image = &image, .code_start = 1, .code_end = UINT32_MAX };
	for (int i = 0; i < DWARF_SECTIONS; i++)
		file.sections[i] = cursor_over(data, size);
	struct dwarf_lines *lines = dwarf_lines_create(&file, &file, 0, "/source");
	for (uint64_t address = 0x1000; address < 0x1100; address += 7) {
		struct dwarf_place place;
		char path[DWARF_PATH_MAX];
		if (dwarf_lines_find(lines, address, &place))
			dwarf_lines_path(lines, place.file, path);
	}
	dwarf_lines_destroy(lines);
	return 0;
}
