// Rules, and requests as lines of KEY=VALUE.
#include <string.h>

#include "agent/trigger/request.h"
#include "agent/trigger/rule.h"
#include "base/buf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buf_deinit) struct buf input = { 0 };
	buf_append(&input, data, size);
	struct error err;
	rule_parse(buf_text(&input), &(struct rule){ 0 }, &err);
	struct trigger_request request = { 0 };
	for (char *rest = buf_text(&input); rest;) {
		char *value = strsep(&rest, "\n"), *key = strsep(&value, "=");
		if (!trigger_request_set(&request, key, value ? value : "", 20000 * DAY, &err))
			return 0;
	}
	trigger_request_check(&request, &err);
	return 0;
}
