// Replies of a subverted parser: whatever is accepted is safe to use.
#include <string.h>

#include "base/mem.h"
#include "symbols/parser_wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_text(const struct binary_names *names, uint32_t offset)
{
	return offset < names->text_size &&
	       memchr(names->text + offset, 0, names->text_size - offset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct parser_answer answer;
	struct binary_info info = { 0 };
	struct error err;
	struct parser_results results = { &info, &answer, &err };
	for (enum parser_call call = PARSER_START; call <= PARSER_LOOKUP; call++)
		parser_reply_decode(call, data, size, results);
	bool safe = cfi_rule_is_valid(&answer.rule) && info.segment_count <= BINARY_MAX_SEGMENTS &&
		    memchr(info.debug_link, 0, sizeof(info.debug_link)) &&
		    memchr(info.alt_path, 0, sizeof(info.alt_path));
	const struct binary_names *names = &answer.names;
	for (const struct binary_frame *f = names->frames; f < names->frames + names->count; f++)
		safe = safe && is_text(names, f->name) && is_text(names, f->system_name) &&
		       is_text(names, f->file);
	if (parser_reply_decode(PARSER_LIST, data, size, results) == PARSER_OK)
		safe = safe && names->text_size <= sizeof(names->text);
	if (!safe)
		abort();
	return 0;
}
