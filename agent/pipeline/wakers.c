#include "agent/pipeline/wakers.h"

#include "profile/waits.h"

static uint32_t without_waker(struct profile *profile, uint32_t labels)
{
	static const char *const keys[] = { WAIT_WAKER, WAIT_WAKER_PID, WAIT_WAKER_TID };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		labels = profile_label_with(profile, labels, keys[i], "");
	return labels;
}

// By name too, since a process may have become another by an exec.
static uint64_t key_of(uint32_t pid, uint32_t name)
{
	return (uint64_t)pid << 32 | name;
}

void wakers_hide_absent(struct profile *profile)
{
	SCOPED(map_deinit) struct map present = { 0 };
	vec_each(sample, &profile->samples) {
		const struct profile_process *process =
			&profile->processes.items[profile->threads.items[sample->thread].process];
		map_put(&present, key_of((uint32_t)process->pid, process->name), 1);
	}
	vec_each(sample, &profile->samples) {
		const char *pid = profile_label_value(profile, sample->labels, WAIT_WAKER_PID);
		if (!pid)
			continue;
		uint32_t number = (uint32_t)strtoul(pid, NULL, 10);
		const char *name = profile_label_value(profile, sample->labels, WAIT_WAKER);
		if (!map_get(&present, key_of(number, profile_string(profile, name))))
			sample->labels = without_waker(profile, sample->labels);
	}
}
