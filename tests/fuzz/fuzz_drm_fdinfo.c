// Takes the input, up to a NUL and after it, as two readings of a DRM client's fdinfo.
#include "agent/gpu/drm/fdinfo.h"
#include "base/clock.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(mem_release) char *text = mem_zeroed(size + 2, 1);
	memcpy(text, data, size);
	struct drm_usage before, after;
	drm_usage_parse(text + strlen(text) + 1, &after);
	drm_usage_parse(text, &before);
	for (uint32_t i = 0; i < after.engine_count; i++) {
		double share = drm_engine_share(&after.engines[i], &before, SECOND);
		if (!(share >= 0 && share <= 1))
			abort();
	}
	return 0;
}
