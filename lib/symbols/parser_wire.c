#include "symbols/parser_wire.h"

#include <errno.h>

#include "base/cursor.h"
#include "base/text.h"

void parser_reply_encode(enum parser_call call, enum parser_status status,
			 struct parser_results results, struct parser_reply *head,
			 struct iovec parts[3])
{
	*head = (struct parser_reply){ .status = status };
	parts[0] = (struct iovec){ head, sizeof(*head) };
	parts[1] = parts[2] = (struct iovec){ head, 0 };
	if (status != PARSER_OK) {
		parts[1] = (struct iovec){ results.err, sizeof(*results.err) };
	} else if (call == PARSER_LOOKUP) {
		struct binary_names *names = &results.answer->names;
		head->has_rule = results.answer->has_rule;
		head->rule = results.answer->rule;
		head->function_start = results.answer->function_start;
		head->provisional = names->provisional;
		head->same_before = names->same_before;
		head->same_after = names->same_after;
		head->frame_count = names->count;
		head->text_size = names->count ? names->text_size : 0;
		parts[1] = (struct iovec){ names->frames, names->count * sizeof(names->frames[0]) };
		parts[2] = (struct iovec){ names->text, head->text_size };
	} else if (call == PARSER_LIST) {
		head->function_start = results.answer->function_start;
		head->text_size = results.answer->names.text_size;
		parts[1] = (struct iovec){ results.answer->names.text, head->text_size };
	} else if (call != PARSER_START) {
		parts[1] = (struct iovec){ results.info, sizeof(*results.info) };
	}
}

static void decode_error(struct cursor *c, struct error *err)
{
	struct error sent;
	cursor_copy(c, &sent, sizeof(sent));
	SCOPED(buf_deinit) struct buf clean = { 0 };
	text_append_clean(&clean, sent.text, strnlen(sent.text, sizeof(sent.text)));
	error_format(err, sent.code, "%s", buf_text(&clean));
}

static bool decode_info(struct cursor *c, struct binary_info *out)
{
	struct binary_info info;
	cursor_copy(c, &info, sizeof(info));
	if (c->overrun || cursor_left(c) || info.build_id.size > BUILD_ID_MAX ||
	    info.alt_build_id.size > BUILD_ID_MAX || info.segment_count > BINARY_MAX_SEGMENTS ||
	    !memchr(info.debug_link, 0, sizeof(info.debug_link)) ||
	    !memchr(info.alt_path, 0, sizeof(info.alt_path)))
		return false;
	*out = info;
	return true;
}

static bool decode_answer(struct cursor *c, const struct parser_reply *head,
			  struct parser_answer *out)
{
	struct binary_names *names = &out->names;
	if (head->frame_count > BINARY_MAX_INLINES || head->text_size > BINARY_NAME_BYTES ||
	    !cfi_rule_is_valid(&head->rule))
		return false;
	out->has_rule = head->has_rule;
	out->rule = head->rule;
	out->function_start = head->function_start;
	names->provisional = head->provisional;
	names->same_before = (uint16_t)head->same_before;
	names->same_after = (uint16_t)head->same_after;
	if (!head->frame_count)
		return true;
	names->count = head->frame_count;
	names->text_size = head->text_size;
	cursor_copy(c, names->frames, names->count * sizeof(names->frames[0]));
	cursor_copy(c, names->text, names->text_size);
	for (const struct binary_frame *f = names->frames; f < names->frames + names->count; f++)
		if (MAX(MAX(f->name, f->system_name), f->file) >= names->text_size)
			return false;
	return !names->text[0] && !names->text[names->text_size - 1];
}

static bool decode_list(struct cursor *c, const struct parser_reply *head,
			struct parser_answer *out)
{
	if (head->text_size > BINARY_NAME_BYTES)
		return false;
	out->function_start = head->function_start;
	out->names.text_size = head->text_size;
	cursor_copy(c, out->names.text, head->text_size);
	return true;
}

enum parser_status parser_reply_decode(enum parser_call call, const void *data, size_t size,
				       struct parser_results results)
{
	struct cursor c = cursor_over(data, size);
	struct parser_reply head;
	cursor_copy(&c, &head, sizeof(head));
	if (call == PARSER_LOOKUP)
		parser_answer_clear(results.answer);
	bool valid = head.status <= PARSER_FORGOTTEN;
	if (head.status != PARSER_OK)
		decode_error(&c, results.err);
	else if (call == PARSER_LOOKUP)
		valid = decode_answer(&c, &head, results.answer);
	else if (call == PARSER_LIST)
		valid = decode_list(&c, &head, results.answer);
	else if (call != PARSER_START)
		valid = decode_info(&c, results.info);
	if (valid && !c.overrun && !cursor_left(&c))
		return head.status;
	if (call == PARSER_LOOKUP)
		parser_answer_clear(results.answer);
	error_format(results.err, EBADMSG, "the parser gave a malformed reply");
	return PARSER_FAULT;
}
