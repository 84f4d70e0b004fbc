#include "symbols/frames.h"

#include "base/text.h"
#include "symbols/demangle.h"

static size_t room(const struct binary_names *names)
{
	return sizeof(names->text) - names->text_size;
}

void frames_clear(struct binary_names *names)
{
	names->count = names->provisional = names->same_before = names->same_after = 0;
	names->text[0] = 0;
	names->text_size = 1;
}

struct binary_frame *frames_add(struct binary_names *names)
{
	if (names->count == BINARY_MAX_INLINES || room(names) < DEMANGLE_MAX)
		return NULL;
	names->frames[names->count] = (struct binary_frame){ 0 };
	return &names->frames[names->count++];
}

uint32_t frames_text(struct binary_names *names, const char *text)
{
	if (!text[0] || room(names) < 2)
		return 0;
	uint32_t offset = names->text_size;
	text_copy(names->text + offset, MIN(room(names), DEMANGLE_MAX), text);
	names->text_size += strlen(names->text + offset) + 1;
	return offset;
}

void frames_name(struct binary_names *names, struct binary_frame *frame, const char *linker_name,
		 const char *suffix)
{
	char name[DEMANGLE_MAX];
	demangle(linker_name, name);
	bool differs = strcmp(name, linker_name) != 0;
	size_t length = strlen(name);
	text_copy(name + length, sizeof(name) - length, suffix);
	frame->name = frames_text(names, name);
	// Deeply inlined templates would fill the text with these, and frames matter more.
	if (differs && !suffix[0] && strlen(linker_name) < DEMANGLE_MAX &&
	    room(names) > sizeof(names->text) / 4 * 3)
		frame->system_name = frames_text(names, linker_name);
}
