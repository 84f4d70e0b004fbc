// Takes the input for the ring of a source that has two devices, and reports what is in it.
#include "agent/gpu/report.h"
#include "base/clock.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct gpu_shared shared;
	log_configure(LOG_FORMAT_PLAIN, LOG_LEVEL_ERROR);
	shared.devices[0] = (struct gpu_device){ "0000:c1:00.0", "amd", "MI210" };
	shared.devices[1] = (struct gpu_device){ "npu0" };
	shared.device_count = 2;
	memcpy(shared.ring, data, MIN(size, GPU_RING_BYTES));

	// Two sources say the same, the lesser one first.
	struct gpu_store store = { 100 * MILLISECOND, SECOND, MINUTE };
	struct gpu_account accounts[] = { { "one", 1 }, { "other", 0 } };
	SCOPED(profile_release) struct profile *profile = profile_create();
	SCOPED(buf_deinit) struct buf text = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(accounts); i++) {
		shared.tail = 0;
		shared.head = size;
		gpu_store_collect(&store, &shared, &accounts[i]);
		gpu_report_metrics(&store, SECOND, &text);
		gpu_report_drain(&store, SECOND, 0, profile);
		gpu_store_retire(&store, 10 * SECOND);
	}
	gpu_store_deinit(&store);
	return 0;
}
