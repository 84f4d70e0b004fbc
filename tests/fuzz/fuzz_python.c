// The description of a code object, after its size. Then the head of a Python stack, and pairs of a
// native and a Python frame. Weaving must keep every Python frame that fits, in order.
#include "runtimes/python/codes.h"
#include "runtimes/python/recognize.h"
#include "runtimes/python/weave.h"

#define MAX_FRAMES 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct resolved native_frame(struct sites *sites, uint8_t choice)
{
	static const char *const names[] = { "", "_PyEval_EvalFrameDefault", "type_call", "work" };
	static struct parser_answer answer = { .names.count = 2 };
	if (choice & 0x80)
		return (struct resolved){ 0 };
	struct site *site = sites_add(sites, choice, 0, &answer);
	site->frames[0].name = sites_text(sites, names[choice & 3]);
	site->frames[1].name = sites_text(sites, names[choice >> 2 & 3]);
	return (struct resolved){ sites, site };
}

static void check_order(const struct weaver *weaver, const struct runtime_stack *stack)
{
	size_t next = 0;
	for (size_t i = 0; i < stack->count; i++)
		if (stack->frames[i].kind == FRAME_PYTHON &&
		    stack->frames[i].site != weaver->frames.items[next++].resolved.site)
			abort();
	if (next != weaver->frames.count && stack->count != stack->capacity)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t published[PYTHON_PUBLISHED_BYTES] = { 0 };
	memcpy(published, data, MIN(size, sizeof(published)));
	struct python_instance instance = { .version = (uint32_t)load_u64(published, 1) };
	python_choose_layout(published, &instance);

	SCOPED(python_codes_deinit) struct python_codes codes = { 0 };
	SCOPED(sites_deinit) struct sites natives = { 0 };
	SCOPED(weaver_deinit) struct weaver weaver = { 0 };
	struct cursor input = cursor_over(data, size);
	size_t described = cursor_u16(&input);
	const uint8_t *section = cursor_take(&input, described, 1);
	if (section)
		python_codes_add(&codes, cursor_over(section, described), 0);

	struct python_stack head;
	cursor_copy(&input, &head, sizeof(head));
	struct resolved frames[MAX_FRAMES];
	struct unwind_position places[MAX_FRAMES];
	struct runtime_stack stack = { frames, 0, MAX_FRAMES, head.unused & 1,
				       .places = head.unused & 2 ? NULL : places };
	for (; cursor_left(&input) && stack.count < MAX_FRAMES; stack.count++) {
		uint8_t choice = cursor_u8(&input);
		frames[stack.count] = native_frame(&natives, choice);
		places[stack.count].sp = cursor_u8(&input);
		if (choice & 0x40)
			continue;
		struct python_frame frame = { 0, (int16_t)cursor_u16(&input), cursor_u8(&input) };
		struct resolved python = { &codes.sites, python_codes_site(&codes, &frame, 0),
					   FRAME_PYTHON };
		vec_push(&weaver.frames, (struct weave_frame){ python, frame.anchor });
	}
	if (weaver.frames.count && weave(&weaver, &head, &stack))
		check_order(&weaver, &stack);
	return 0;
}
