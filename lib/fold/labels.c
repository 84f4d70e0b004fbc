#include "fold/labels.h"

void kept_labels_deinit(struct kept_labels *kept)
{
	strtab_deinit(&kept->sets);
	map_deinit(&kept->by_process);
}

static uint64_t key_of(int32_t pid, const void *name, size_t name_size, const char *cgroup)
{
	return hash_u64(hash_bytes(name, name_size) + (uint32_t)pid) +
	       (cgroup ? hash_bytes(cgroup, strlen(cgroup)) : 0);
}

// Steps over one label. False at the end.
static bool next_label(const char **at, const char *end, const char **key, const char **value)
{
	*key = *at;
	*value = *key < end ? *key + strlen(*key) + 1 : end;
	if (*value >= end)
		return false;
	*at = *value + strlen(*value) + 1;
	return true;
}

// The agent may have learned a cgroup from /proc that the recording lacks, so a process is also
// entered without it.
void kept_labels_add(struct kept_labels *kept, const Perfsnap__Context__Labelled *labelled)
{
	if (!labelled->labels.len || !labelled->name.len)
		return;
	if (strtab_bytes(&kept->sets) + map_bytes(&kept->by_process) > KEPT_LABELS_MAX_BYTES)
		kept_labels_deinit(kept);
	uint32_t set = strtab_add(&kept->sets, labelled->labels.data, labelled->labels.len);
	const char *at = strtab_text(&kept->sets, set), *end = at + labelled->labels.len;
	const char *cgroups[2] = { NULL };
	for (const char *key, *value; next_label(&at, end, &key, &value);)
		if (strcmp(key, "cgroup") == 0)
			cgroups[1] = value;
	for (size_t i = 0; i < ARRAY_SIZE(cgroups); i++)
		map_put(&kept->by_process,
			key_of(labelled->pid, labelled->name.data, labelled->name.len, cgroups[i]),
			set + 1);
}

void kept_labels_apply(const struct kept_labels *kept, struct profile *profile)
{
	for (size_t i = 1; kept->by_process.count && i < profile->processes.count; i++) {
		struct profile_process *process = &profile->processes.items[i];
		const char *name = profile_text(profile, process->name);
		const char *cgroup = profile_label_value(profile, process->labels, "cgroup");
		uint64_t place = map_get(&kept->by_process,
					 key_of(process->pid, name, strlen(name), cgroup));
		if (!place)
			continue;
		const struct interned *set = &kept->sets.entries.items[place - 1];
		const char *at = set->data, *key, *value;
		for (size_t n = 0;
		     n < PROFILE_MAX_LABELS && next_label(&at, set->data + set->size, &key, &value);
		     n++)
			process->labels = profile_label_with(profile, process->labels, key, value);
	}
}
