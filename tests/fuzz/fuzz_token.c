// Token files: whatever is accepted is safe in a header.
#include "base/text.h"
#include "net/token.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(mem_release) char *token = token_parse(data, size, &(struct error){ 0 });
	if (token && (!*token || !text_is_clean(token, strlen(token))))
		abort();
	return 0;
}
