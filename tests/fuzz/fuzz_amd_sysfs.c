// Gives the input to the parser of each of the amdgpu driver's files.
#include "agent/gpu/amd_kfd.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(mem_release) char *text = mem_zeroed(size + 1, 1);
	memcpy(text, data, size);
	for (int probe = 0; probe < AMD_PROBE_COUNT; probe++)
		amd_sysfs_parse(probe, text, size, (double[2]){ 0 });
	amd_card_list cards = { &(struct amd_card){ "0000:c1:00.0" }, 1 };
	amd_kfd_parse_node(text, &cards, &(struct amd_kfd_node){ 0 });
	return 0;
}
