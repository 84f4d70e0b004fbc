// Takes the input as a list of pods, as /proc/PID/cgroup, as a log's link, and as an environment.
#include "agent/labels/describe.h"
#include "agent/labels/logs.h"
#include "agent/labels/pod_object.h"
#include "agent/labels/sieve.h"
#include "base/clock.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const keys[] = { "RANK", NULL };

static bool enter(void *catalog, const json_t *pod, bool whole,
		  __attribute__((unused)) struct error *err)
{
	pod_object_enter(pod, whole, keys, catalog);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct catalog *catalog = catalog_create(MINUTE);
	SCOPED(sieve_deinit) struct sieve sieve = { pod_object_keys, keys, 2, enter, catalog };
	sieve_feed(&sieve, data, size, &(struct error){ 0 });

	SCOPED(mem_release) char *text = mem_zeroed(size + 2, 1);
	memcpy(text, data, size);
	SCOPED(mem_release) char *path = place_telling_path(text);
	struct traits traits = { text, "", path ? path : "" };
	rank_find(text, size, keys, traits.rank);
	logs_enter(text, text + strlen(text) + 1, catalog);

	SCOPED(arena_deinit) struct arena arena = { 0 };
	struct labels_config config = { .kubernetes = true };
	describe_process(&(struct describer){ &config, catalog, true },
			 &(struct clues){ .own = &traits }, &arena, &(struct description){ 0 });
	catalog_destroy(catalog);
	return 0;
}
