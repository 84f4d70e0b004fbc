#include "symbols/parser.h"

#include <errno.h>

#include "base/mem.h"
#include "symbols/parser_files.h"

struct parser {
	struct parser_files files;
	uint64_t last_handle;
};

struct parser *parser_create(const struct parser_options *options, struct error *err)
{
	if (options->confined) {
		error_format(err, ENOSYS, "this build has no confined parser");
		return NULL;
	}
	return mem_zeroed(1, sizeof(struct parser));
}

void parser_destroy(struct parser *parser)
{
	if (!parser)
		return;
	parser_files_deinit(&parser->files);
	free(parser);
}

enum parser_status parser_open(struct parser *parser, int fd, uint64_t *handle,
			       struct binary_info *info, struct error *err)
{
	*handle = ++parser->last_handle;
	return parser_files_open(&parser->files, *handle, fd, info, err);
}

enum parser_status parser_attach(struct parser *parser, uint64_t handle,
				 enum binary_attachment what, int fd, struct binary_info *info,
				 struct error *err)
{
	return parser_files_attach(&parser->files, handle, what, fd, info, err);
}

enum parser_status parser_lookup(struct parser *parser, uint64_t handle, uint64_t address,
				 unsigned want, struct parser_answer *out, struct error *err)
{
	return parser_files_lookup(&parser->files, handle, address, want, out, err);
}

void parser_close(struct parser *parser, uint64_t handle)
{
	parser_files_close(&parser->files, handle);
}

struct parser_stats parser_stats(const struct parser *parser)
{
	(void)parser;
	return (struct parser_stats){ 0 };
}
