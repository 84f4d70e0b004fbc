// Folded text, by way of gzip and the guess at the format.
#include "outputs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(profile_release) struct profile *profile = NULL;
	input_decode(data, size, FUZZ_MEMORY, &profile, &(const char *){ 0 }, &(struct error){ 0 });
	if (profile)
		exercise_outputs(profile);
	return 0;
}
