// pprof, without its gzip.
#include "outputs.h"
#include "profile/readers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(profile_release) struct profile *profile = profile_create();
	if (pprof_read(data, size, FUZZ_MEMORY, profile, &(struct error){ 0 }))
		exercise_outputs(profile);
	return 0;
}
