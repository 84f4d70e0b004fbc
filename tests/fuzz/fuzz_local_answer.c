// What the commands read from the agent's socket.
#include "tools/cli/local.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buf_deinit) struct buf answer = { 0 };
	SCOPED(buf_deinit) struct buf body = { 0 };
	buf_append(&answer, data, size);
	if (local_parse_answer("socket", &answer, &body, &(struct error){ 0 }) && body.size >= size)
		abort();
	return 0;
}
