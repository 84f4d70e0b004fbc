// The value of --gpu-counters.
#include <ctype.h>
#include <errno.h>

#include "agent/gpu/rocprofiler/counters.h"

#define SEPARATORS ", \t\r\n"

static bool add_name(struct counter_names *names, const char *name, int length, struct error *err)
{
	bool valid = length <= COUNTERS_MAX_NAME && isalpha((unsigned char)*name);
	for (int i = 0; i < length; i++)
		valid &= isalnum((unsigned char)name[i]) || name[i] == '_';
	if (!valid)
		return error_set(err, EINVAL,
				 "\"%.*s\" is not a counter's name, such as GRBM_COUNT or SQ_WAVES",
				 MIN(length, 100), name);
	for (uint32_t i = 0; i < names->count; i++)
		if (strncmp(names->items[i], name, length) == 0 && !names->items[i][length])
			return true;
	if (names->count == COUNTERS_MAX)
		return error_set(err, EINVAL, "there are more than %d counters", COUNTERS_MAX);
	memcpy(names->items[names->count++], name, length);
	return true;
}

bool counter_names_parse(const char *text, struct counter_names *names, struct error *err)
{
	*names = (struct counter_names){ 0 };
	while (*(text += strspn(text, SEPARATORS))) {
		size_t length = strcspn(text, SEPARATORS);
		if (!add_name(names, text, (int)length, err))
			return false;
		text += length;
	}
	return names->count || error_set(err, EINVAL, "no counter is named");
}
