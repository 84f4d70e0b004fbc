#include "symbols/parser_files.h"

#include <errno.h>

#include "base/mem.h"

struct file {
	struct binary *binary;
	struct cfi *cfi; // NULL until it is needed, and for other architectures.
	uint64_t last_used;
};

static void file_destroy(struct file *file)
{
	if (!file)
		return;
	cfi_destroy(file->cfi);
	binary_destroy(file->binary);
	free(file);
}

void parser_files_deinit(struct parser_files *files)
{
	map_each(slot, &files->by_handle)
		file_destroy((struct file *)(uintptr_t)slot->value);
	map_deinit(&files->by_handle);
}

static struct file *use_file(struct parser_files *files, uint64_t handle, struct error *err)
{
	struct file *file = map_get_pointer(&files->by_handle, handle);
	if (file)
		file->last_used = ++files->clock;
	else
		error_format(err, ESTALE, "the parser no longer has this file open");
	return file;
}

enum parser_status parser_files_open(struct parser_files *files, uint64_t handle, int fd,
				     struct binary_info *info, struct error *err)
{
	struct binary *binary = binary_create(fd, err);
	if (!binary)
		return PARSER_REFUSED;
	struct file *file = mem_zeroed(1, sizeof(*file));
	*file = (struct file){ .binary = binary, .last_used = ++files->clock };
	map_put_pointer(&files->by_handle, handle, file);
	*info = *binary_info(binary);
	return PARSER_OK;
}

enum parser_status parser_files_attach(struct parser_files *files, uint64_t handle,
				       enum binary_attachment what, int fd,
				       struct binary_info *info, struct error *err)
{
	struct file *file = use_file(files, handle, err);
	if (!file)
		return PARSER_FORGOTTEN;
	if (!binary_attach(file->binary, what, fd, err))
		return PARSER_REFUSED;
	cfi_destroy(file->cfi);
	file->cfi = NULL;
	*info = *binary_info(file->binary);
	return PARSER_OK;
}

static struct cfi *file_cfi(struct file *file)
{
	if (!file->cfi) {
		file->cfi = cfi_create(binary_elf(file->binary));
		if (file->cfi && binary_debug_elf(file->binary))
			cfi_attach(file->cfi, binary_debug_elf(file->binary));
	}
	return file->cfi;
}

enum parser_status parser_files_lookup(struct parser_files *files, uint64_t handle,
				       uint64_t address, unsigned want, struct parser_answer *out,
				       struct error *err)
{
	parser_answer_clear(out);
	struct file *file = use_file(files, handle, err);
	if (!file)
		return PARSER_FORGOTTEN;
	if ((want & PARSER_WANT_RULE) && file_cfi(file))
		out->has_rule = cfi_find(file->cfi, address, &out->rule);
	if (want & PARSER_WANT_NAMES) {
		binary_names(file->binary, address, want & PARSER_WANT_DWARF, &out->names);
		if (!out->names.count && file_cfi(file))
			out->function_start = cfi_function_start(file->cfi, address);
	}
	return PARSER_OK;
}

void parser_files_close(struct parser_files *files, uint64_t handle)
{
	file_destroy(map_get_pointer(&files->by_handle, handle));
	map_remove(&files->by_handle, handle);
}
