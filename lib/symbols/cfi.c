#include "symbols/cfi.h"

#include <gelf.h>

#include "base/mem.h"
#include "symbols/cfi_go.h"
#include "symbols/cfi_table.h"
#include "symbols/image.h"

#define MAX_CODE_SEGMENTS 8

struct cfi {
	Elf *elf;
	const struct image *image; // Or NULL.
	uint64_t entry;
	const struct code_ops *ops;
	struct code segments[MAX_CODE_SEGMENTS];
	size_t segment_count;
	struct cfi_table *eh_frame, *debug_frame;
	const struct go_table *go;
	bool sought_debug_frame;
};

static bool place_is_valid(struct cfi_place place)
{
	return place.target < CFI_REGISTERS && place.how <= CFI_LOAD && place.base <= CFI_CFA;
}

bool cfi_rule_is_valid(const struct cfi_rule *rule)
{
	bool valid = rule->method <= CFI_SIGRETURN && rule->cfa_base < CFI_REGISTERS &&
		     rule->cfa_index < CFI_REGISTERS && rule->saved_count <= CFI_MAX_SAVED &&
		     place_is_valid(rule->return_address);
	for (size_t i = 0; i < CFI_MAX_SAVED; i++)
		valid = valid && place_is_valid(rule->saved[i]);
	return valid;
}

static void find_segments(struct cfi *cfi)
{
	size_t size = 0;
	const uint8_t *file = (const uint8_t *)elf_rawfile(cfi->elf, &size);
	GElf_Phdr segment;
	for (int i = 0; file && gelf_getphdr(cfi->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    segment.p_offset < size && cfi->segment_count < MAX_CODE_SEGMENTS)
			cfi->segments[cfi->segment_count++] =
				(struct code){ .bytes = file + segment.p_offset,
					       .address = segment.p_vaddr,
					       .size = MIN(segment.p_filesz,
							   size - segment.p_offset) };
}

struct cfi *cfi_create(Elf *elf)
{
	GElf_Ehdr header;
	if (!gelf_getehdr(elf, &header) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64))
		return NULL;
	struct cfi *cfi = mem_zeroed(1, sizeof(*cfi));
	cfi->elf = elf;
	cfi->entry = header.e_entry;
	cfi->ops = header.e_machine == EM_X86_64 ? &code_x86_ops : &code_arm64_ops;
	cfi->eh_frame = cfi_table_create_eh(elf);
	find_segments(cfi);
	return cfi;
}

void cfi_destroy(struct cfi *cfi)
{
	if (!cfi)
		return;
	cfi_table_destroy(cfi->eh_frame);
	cfi_table_destroy(cfi->debug_frame);
	free(cfi);
}

void cfi_attach(struct cfi *cfi, Elf *debug)
{
	if (!cfi->debug_frame)
		cfi->debug_frame = cfi_table_create_debug(debug);
}

void cfi_use_image(struct cfi *cfi, const struct image *image)
{
	cfi->image = image;
}

void cfi_use_go(struct cfi *cfi, const struct go_table *table)
{
	cfi->go = table;
}

static struct cfi_table *debug_frame(struct cfi *cfi)
{
	if (!cfi->sought_debug_frame)
		cfi_attach(cfi, cfi->elf);
	cfi->sought_debug_frame = true;
	return cfi->debug_frame;
}

// A trampoline may end its segment, so the address just past the end belongs to it too.
const struct code *cfi_code_at(const struct cfi *cfi, uint64_t address)
{
	for (size_t i = 0; i < cfi->segment_count; i++)
		if (code_at(&cfi->segments[i], address, 0))
			return &cfi->segments[i];
	return NULL;
}

static bool find_in_tables(void *context, uint64_t address, struct cfi_rule *out)
{
	struct cfi *cfi = context;
	return cfi_table_find(cfi->eh_frame, address, out) ||
	       cfi_table_find(debug_frame(cfi), address, out);
}

// Most lookups need no more of the code than this.
static struct code code_near(const struct cfi *cfi, const struct code *code, uint64_t address,
			     uint8_t room[static 2 * CODE_NEARBY])
{
	uint64_t offset = address - code->address, first = offset - MIN(offset, CODE_NEARBY);
	struct cursor part =
		cursor_over(code->bytes + first, MIN(2 * CODE_NEARBY, code->size - first));
	if (cfi->image)
		part = image_peek(cfi->image, part, room);
	return (struct code){ part.data, code->address + first, part.size, code->size };
}

bool cfi_find(struct cfi *cfi, uint64_t address, struct cfi_rule *out)
{
	*out = (struct cfi_rule){ .method = CFI_FRAME_POINTER };
	const struct code *code = cfi_code_at(cfi, address);
	if (!code)
		return false;
	const struct code_ops *ops = cfi->ops;
	uint8_t room[2 * CODE_NEARBY];
	struct code nearby = code_near(cfi, code, address, room);
	unsigned flags = out->flags = ops->flags(&nearby, address);
	if (ops->in_sigreturn(&nearby, address)) {
		out->method = CFI_SIGRETURN;
	} else if (cfi_go_find(cfi->go, ops, code, address, out)) {
		return true;
	} else if (find_in_tables(cfi, address, out)) {
		if (ops->tables_lag && ops->starts_instruction(code, address))
			trace_correct(ops, code, address, find_in_tables, cfi, out);
	} else {
		// Other instructions can hold the bytes of a call, and a trace needs to know.
		if ((flags & CFI_ENDS_CALL) && ops->starts_instruction(code, address))
			flags = out->flags &= ~CFI_ENDS_CALL;
		// The entry point comes last, since a library's is often just its first function.
		if (!trace_to_return(ops, code, address, flags & CFI_ENDS_CALL, out) &&
		    trace_runs_into(ops, code, cfi->entry, address))
			out->method = CFI_ROOT;
	}
	out->flags |= flags;
	return true;
}

uint64_t cfi_function_start(struct cfi *cfi, uint64_t address)
{
	uint64_t start = cfi_table_function_start(cfi->eh_frame, address);
	return start ? start : cfi_table_function_start(debug_frame(cfi), address);
}

const struct code_ops *cfi_code_ops(const struct cfi *cfi)
{
	return cfi->ops;
}
