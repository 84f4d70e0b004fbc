// Go's table. The input is one segment of code and data, which stays on the heap for ASan to guard.
#include "symbols/frames.h"
#include "symbols/go_names.h"

#define BASE 0x1000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void search(const struct image *image)
{
	static struct binary_names names;
	struct go_table table;
	if (!go_table_find(image, &table))
		return;
	for (uint64_t address = BASE; address < BASE + 64; address += 3) {
		frames_clear(&names);
		if (go_names(&table, address, address % 2, &names) != (names.count != 0))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct image image = { .file = cursor_over(data, size),
			       .owned = (void *)data,
			       .is_64_bit = size % 2 == 0 };
	vec_push(&image.segments, (GElf_Phdr){ .p_type = PT_LOAD,
					       .p_flags = PF_R | PF_W | PF_X,
					       .p_vaddr = BASE,
					       .p_filesz = size,
					       .p_memsz = size });
	search(&image);
	vec_push(&image.sections, (struct image_section){ ".go.buildinfo" });
	vec_push(&image.sections,
		 (struct image_section){ ".gopclntab", { .sh_addr = BASE }, image.file });
	search(&image);
	vec_free(&image.sections);
	vec_free(&image.segments);
	return 0;
}
