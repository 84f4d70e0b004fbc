#include "symbols/parser_files.h"

#include <errno.h>

#include "base/clock.h"
#include "base/vec.h"
#include "symbols/demangle.h"
#include "symbols/exits.h"

#define FILES_IN_USE 64 // About as many as a busy machine has samples in.
#define LONGEST_LIST (10 * MILLISECOND) // Of answers. The budget is enforced between calls.

struct file {
	struct binary *binary;
	struct cfi *cfi; // NULL until it is needed, and for other architectures.
	uint64_t last_used;
	uint64_t demand; // Counts lookups, and is halved whenever DWARF is shed.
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

static bool open_file(struct parser_files *files, uint64_t handle, int fd,
		      struct parser_results results)
{
	struct binary *binary = binary_create(fd, results.err);
	if (!binary)
		return false;
	if (files->unpack_limit)
		binary_limit_unpacking(binary, files->unpack_limit);
	if (files->large_file)
		binary_spare_pages(binary, fd, files->large_file);
	struct file *file = mem_zeroed(1, sizeof(*file));
	*file = (struct file){ .binary = binary, .last_used = ++files->clock };
	map_put_pointer(&files->by_handle, handle, file);
	*results.info = *binary_info(binary);
	return true;
}

static void close_file(struct parser_files *files, uint64_t handle)
{
	file_destroy(map_get_pointer(&files->by_handle, handle));
	map_remove(&files->by_handle, handle);
}

static bool attach(struct file *file, enum binary_attachment what, int fd,
		   struct parser_results results)
{
	if (!binary_attach(file->binary, what, fd, results.err))
		return false;
	if (file->cfi && what == BINARY_DEBUG_FILE)
		cfi_attach(file->cfi, binary_debug_elf(file->binary));
	*results.info = *binary_info(file->binary);
	return true;
}

static struct cfi *file_cfi(struct file *file)
{
	if (!file->cfi) {
		file->cfi = cfi_create(binary_elf(file->binary));
		if (!file->cfi)
			return NULL;
		cfi_use_image(file->cfi, binary_image(file->binary));
		cfi_use_go(file->cfi, binary_go_table(file->binary));
		if (binary_debug_elf(file->binary))
			cfi_attach(file->cfi, binary_debug_elf(file->binary));
	}
	return file->cfi;
}

static void look_up(struct file *file, uint64_t address, unsigned want, struct parser_answer *out)
{
	parser_answer_clear(out);
	file->demand++;
	if ((want & PARSER_WANT_RULE) && file_cfi(file))
		out->has_rule = cfi_find(file->cfi, address, &out->rule);
	if (want & PARSER_WANT_NAMES) {
		binary_names(file->binary, address, want & PARSER_WANT_DWARF, &out->names);
		if (!out->names.count && file_cfi(file))
			out->function_start = cfi_function_start(file->cfi, address);
	}
}

static void list_answers(struct file *file, const struct parser_request *request,
			 struct binary_names *items)
{
	SCOPED(mem_release) struct parser_answer *answer = mem_resize(NULL, 1, sizeof(*answer));
	int64_t deadline = clock_monotonic() + LONGEST_LIST;
	for (size_t i = 0; i < request->count && (!i || clock_monotonic() < deadline); i++) {
		look_up(file, request->addresses[i], (unsigned)request->value, answer);
		struct parser_reply head;
		struct iovec parts[3];
		parser_reply_encode(PARSER_LOOKUP, PARSER_OK,
				    (struct parser_results){ .answer = answer }, &head, parts);
		uint32_t size = parts[0].iov_len + parts[1].iov_len + parts[2].iov_len;
		if (sizeof(size) + size > sizeof(items->text) - items->text_size)
			return;
		char *to = mempcpy(items->text + items->text_size, &size, sizeof(size));
		for (size_t part = 0; part < ARRAY_SIZE(parts); part++)
			to = mempcpy(to, parts[part].iov_base, parts[part].iov_len);
		items->text_size += sizeof(size) + size;
	}
}

static void list(struct file *file, const struct parser_request *request, struct parser_answer *out)
{
	struct binary_names *items = &out->names;
	out->function_start = items->text_size = 0;
	if (request->detail == LIST_ANSWERS) {
		list_answers(file, request, items);
		return;
	}
	if (request->detail == LIST_EXITS) {
		struct function_exit exits[EXITS_MAX];
		size_t count = file_cfi(file) ? exits_find(file->cfi, request->value, exits) : 0;
		items->text_size = count * sizeof(*exits);
		memcpy(items->text, exits, items->text_size);
		return;
	}
	struct binary_function function;
	uint64_t index = request->value;
	while (items->text_size + sizeof(function) <= sizeof(items->text)) {
		if (!binary_next_function(file->binary, request->detail == LIST_EXPORTED_FUNCTIONS,
					  request->name, &index, &function))
			return;
		memcpy(items->text + items->text_size, &function, sizeof(function));
		items->text_size += sizeof(function);
	}
	out->function_start = index;
}

static enum parser_status demangle_file(int fd, struct parser_answer *out)
{
	char name[DEMANGLE_MAX] = "";
	if (pread(fd, name, sizeof(name) - 1, 0) < 0)
		*name = 0;
	demangle(name, out->names.text);
	out->names.text_size = strlen(out->names.text);
	out->function_start = 0;
	return PARSER_OK;
}

enum parser_status parser_files_call(struct parser_files *files, struct parser_request request,
				     int fd, struct parser_results results)
{
	if (request.call == PARSER_OPEN)
		return open_file(files, request.handle, fd, results) ? PARSER_OK : PARSER_REFUSED;
	if (request.call == PARSER_LIST && request.detail == LIST_DEMANGLED)
		return demangle_file(fd, results.answer);
	struct file *file = map_get_pointer(&files->by_handle, request.handle);
	if (!file) {
		error_format(results.err, ESTALE, "the parser no longer has this file open");
		return PARSER_FORGOTTEN;
	}
	file->last_used = ++files->clock;
	if (request.call == PARSER_ATTACH)
		return attach(file, request.detail, fd, results) ? PARSER_OK : PARSER_REFUSED;
	if (request.call == PARSER_LIST) {
		list(file, &request, results.answer);
		return PARSER_OK;
	}
	if (request.call != PARSER_LOOKUP) {
		close_file(files, request.handle);
		return PARSER_OK;
	}
	look_up(file, request.value, request.detail, results.answer);
	if (request.detail & PARSER_WANT_SYMBOL)
		results.answer->function_start = binary_find_symbol(file->binary, request.name);
	return PARSER_OK;
}

struct use {
	uint64_t time, handle;
};

static int compare_uses(const void *a, const void *b)
{
	return COMPARE(((const struct use *)a)->time, ((const struct use *)b)->time);
}

// From the file that has lately been asked the least. False if none holds any.
static bool shed_dwarf(struct parser_files *files)
{
	struct file *least = NULL;
	map_each(slot, &files->by_handle) {
		struct file *file = (struct file *)(uintptr_t)slot->value;
		file->demand /= 2;
		if (binary_holds_dwarf(file->binary) && (!least || file->demand < least->demand))
			least = file;
	}
	if (least)
		binary_shed_dwarf(least->binary);
	return least != NULL;
}

bool parser_files_evict(struct parser_files *files)
{
	if (files->by_handle.count < 2)
		return false;
	// Files that are all in use would be opened again at once, and can do without their DWARF.
	if (files->by_handle.count <= FILES_IN_USE && shed_dwarf(files))
		return true;
	VEC(struct use) uses = { 0 };
	map_each(slot, &files->by_handle)
		vec_push(&uses, (struct use){ ((struct file *)(uintptr_t)slot->value)->last_used,
					      slot->key });
	vec_sort(&uses, compare_uses);
	for (size_t i = 0; i < (uses.count + 7) / 8; i++)
		close_file(files, uses.items[i].handle);
	vec_free(&uses);
	return true;
}
