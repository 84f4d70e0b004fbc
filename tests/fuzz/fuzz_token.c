// Token files: whatever is accepted is safe in a header.
#include "base/text.h"
#include "net/token.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(mem_release) char *token = token_parse(data, size, &(struct error){ 0 });
	if (token && (!*token || !text_is_clean(token, strlen(token))))
		abort();
	SCOPED(mem_release) char *list = token_parse_list(data, size, &(struct error){ 0 });
	for (char *rest = list, *line; (line = strsep(&rest, "\n"));)
		if (!*line || !text_is_clean(line, strlen(line)))
			abort();
	return 0;
}
