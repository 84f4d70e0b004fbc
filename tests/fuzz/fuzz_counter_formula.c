// Takes the input as a list of counters, and as the formula of one, which may refer to itself.
#include "agent/gpu/rocprofiler/counters.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(mem_release) char *text = mem_zeroed(size + 1, 1);
	memcpy(text, data, size);
	counter_names_parse(text, &(struct counter_names){ 0 }, &(struct error){ 0 });

	SCOPED(counter_catalog_deinit) struct counter_catalog catalog = { 0 };
	counter_catalog_add(&catalog, "A", "SQ", NULL);
	counter_list registers = { 0 };
	counter_catalog_examine(&catalog, counter_catalog_add(&catalog, "B", NULL, text),
				&registers);
	vec_free(&registers);
	return 0;
}
