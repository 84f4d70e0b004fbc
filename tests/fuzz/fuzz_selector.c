// Selectors. The text after the first newline is the value of every label.
#include "profile/selector.h"

static const char *look_up(void *value, __attribute__((unused)) const char *key)
{
	return value;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buf_deinit) struct buf input = { 0 };
	buf_append(&input, data, size);
	char *value = buf_text(&input), *text = strsep(&value, "\n");
	SCOPED(selector_release)
	struct selector *selector = selector_create(text, &(struct error){ 0 });
	selector_test(selector, look_up, value, false);
	return 0;
}
