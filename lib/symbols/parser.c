#include "symbols/parser.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/text.h"
#include "symbols/exits.h"
#include "symbols/parser_files.h"
#include "symbols/parser_link.h"

struct parser {
	struct parser_link *link; // If it is confined. Otherwise the files are here.
	struct parser_files files;
	uint64_t last_handle;
};

struct parser *parser_create(const struct parser_options *options, struct error *err)
{
	struct parser_link *link = options->confined ? parser_link_create(options, err) : NULL;
	if (options->confined && !link)
		return NULL;
	struct parser *parser = mem_zeroed(1, sizeof(*parser));
	parser->link = link;
	return parser;
}

void parser_destroy(struct parser *parser)
{
	if (!parser)
		return;
	parser_link_destroy(parser->link);
	parser_files_deinit(&parser->files);
	free(parser);
}

static enum parser_status call(struct parser *parser, struct parser_request request, int fd,
			       struct parser_results results)
{
	return parser->link ? parser_link_call(parser->link, request, fd, results)
			    : parser_files_call(&parser->files, request, fd, results);
}

enum parser_status parser_open(struct parser *parser, int fd, uint64_t *handle,
			       struct binary_info *info, struct error *err)
{
	struct parser_request request = { .call = PARSER_OPEN, .handle = ++parser->last_handle };
	enum parser_status status =
		call(parser, request, fd, (struct parser_results){ .info = info, .err = err });
	*handle = status == PARSER_OK ? request.handle : 0;
	return status;
}

enum parser_status parser_attach(struct parser *parser, uint64_t handle,
				 enum binary_attachment what, int fd, struct binary_info *info,
				 struct error *err)
{
	struct parser_request request = { .call = PARSER_ATTACH, .detail = what, .handle = handle };
	return call(parser, request, fd, (struct parser_results){ .info = info, .err = err });
}

enum parser_status parser_lookup(struct parser *parser, uint64_t handle, uint64_t address,
				 unsigned want, struct parser_answer *out, struct error *err)
{
	struct parser_request request = {
		.call = PARSER_LOOKUP, .detail = want, .handle = handle, .value = address
	};
	parser_answer_clear(out);
	return call(parser, request, -1, (struct parser_results){ .answer = out, .err = err });
}

enum parser_status parser_find_symbol(struct parser *parser, uint64_t handle, const char *name,
				      struct parser_answer *room, uint64_t *address,
				      struct error *err)
{
	struct parser_request request = { .call = PARSER_LOOKUP,
					  .detail = PARSER_WANT_SYMBOL,
					  .handle = handle };
	text_copy(request.name, sizeof(request.name), name);
	parser_answer_clear(room);
	enum parser_status status =
		call(parser, request, -1, (struct parser_results){ .answer = room, .err = err });
	*address = room->function_start;
	return status;
}

// Appends whole items, and moves request->value on to the rest.
static enum parser_status list(struct parser *parser, struct parser_request *request, int fd,
			       size_t item_size, struct buf *out, struct error *err)
{
	SCOPED(mem_release) struct parser_answer *answer = mem_resize(NULL, 1, sizeof(*answer));
	enum parser_status status =
		call(parser, *request, fd, (struct parser_results){ .answer = answer, .err = err });
	if (status != PARSER_OK)
		return status;
	size_t count = answer->names.text_size / item_size;
	buf_append(out, answer->names.text, count * item_size);
	request->value = count ? answer->function_start : 0;
	return PARSER_OK;
}

enum parser_status parser_lookup_many(struct parser *parser, uint64_t handle,
				      const uint64_t *addresses, size_t count, unsigned want,
				      struct buf *out, struct error *err)
{
	struct parser_request request = { PARSER_LIST, LIST_ANSWERS, handle, want,
					  .count = MIN(count, PARSER_MAX_ADDRESSES) };
	memcpy(request.addresses, addresses, request.count * sizeof(*addresses));
	return list(parser, &request, -1, 1, out, err);
}

bool parser_take_answer(struct cursor *answers, struct parser_answer *out)
{
	size_t size = cursor_u32(answers);
	const uint8_t *reply = cursor_take(answers, size, 1);
	struct error ignored;
	return !answers->overrun &&
	       parser_reply_decode(PARSER_LOOKUP, reply, size,
				   (struct parser_results){ .answer = out, .err = &ignored }) ==
		       PARSER_OK;
}

enum parser_status parser_list_functions(struct parser *parser, uint64_t handle, bool exported,
					 const char *glob, struct buf *out, struct error *err)
{
	struct parser_request request = { PARSER_LIST,
					  exported ? LIST_EXPORTED_FUNCTIONS : LIST_ALL_FUNCTIONS,
					  handle };
	text_copy(request.name, sizeof(request.name), glob);
	const size_t start = out->size, size = sizeof(struct binary_function);
	enum parser_status status;
	do
		status = list(parser, &request, -1, size, out, err);
	while (status == PARSER_OK && request.value &&
	       out->size - start < PARSER_MAX_FUNCTIONS * size);
	for (size_t end = start + size; end <= out->size; end += size)
		out->data[end - 1] = 0; // The name is the last field.
	return status;
}

enum parser_status parser_list_exits(struct parser *parser, uint64_t handle, uint64_t address,
				     struct buf *out, struct error *err)
{
	struct parser_request request = { PARSER_LIST, LIST_EXITS, handle, address };
	return list(parser, &request, -1, sizeof(struct function_exit), out, err);
}

enum parser_status parser_demangle(struct parser *parser, const char *name, struct buf *out,
				   struct error *err)
{
	SCOPED(fd_release) int fd = memfd_create("name", MFD_CLOEXEC);
	if (fd < 0)
		error_format(err, errno, "memfd_create: %m");
	if (fd < 0 || !file_write_fd(fd, name, strlen(name), err))
		return PARSER_REFUSED;
	return list(parser, &(struct parser_request){ PARSER_LIST, LIST_DEMANGLED }, fd, 1, out,
		    err);
}

void parser_close(struct parser *parser, uint64_t handle)
{
	struct error ignored;
	call(parser, (struct parser_request){ .call = PARSER_CLOSE, .handle = handle }, -1,
	     (struct parser_results){ .err = &ignored });
}

struct parser_stats parser_stats(const struct parser *parser)
{
	return parser->link ? parser_link_stats(parser->link) : (struct parser_stats){ 0 };
}
