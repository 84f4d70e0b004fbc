#include "symbols/kallsyms_names.h"

#define RUN 32 // Names from one restart to the next.

void kallsyms_names_deinit(struct kallsyms_names *names)
{
	buf_deinit(&names->text);
	vec_free(&names->restarts);
}

// A name is a byte that counts what it shares, then the rest and a NUL.
uint32_t kallsyms_names_add(struct kallsyms_names *names, const char *name, size_t length)
{
	length = strnlen(name, MIN(length, KALLSYMS_NAME_MAX - 1));
	size_t shared = 0;
	if (names->count % RUN == 0)
		vec_push(&names->restarts, names->text.size);
	else
		while (shared < MIN(length, UINT8_MAX) && name[shared] == names->last[shared])
			shared++;
	size_t rest = length - shared;
	memcpy(names->last + shared, name + shared, rest);
	names->last[length] = 0;
	uint8_t *to = buf_reserve(&names->text, rest + 2);
	to[0] = shared;
	memcpy(to + 1, name + shared, rest);
	to[rest + 1] = 0;
	names->text.size += rest + 2;
	return ++names->count;
}

void kallsyms_names_trim(struct kallsyms_names *names)
{
	names->text.capacity = names->text.size + 1;
	names->text.data = mem_resize(names->text.data, names->text.capacity, 1);
}

void kallsyms_names_get(const struct kallsyms_names *names, uint32_t number,
			char out[static KALLSYMS_NAME_MAX])
{
	const uint8_t *from = names->text.data + names->restarts.items[(number - 1) / RUN];
	for (uint32_t i = 0; i <= (number - 1) % RUN; i++) {
		size_t size = strlen((const char *)from + 1) + 1;
		memcpy(out + from[0], from + 1, size);
		from += size + 1;
	}
}
