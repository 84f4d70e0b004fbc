// Which processes are of a GPU's job, and when their samples are kept.
#include "profile/gpu_state.h"
#include "profile/pod.h"

#define MAX_GENERATIONS 64
#define PARENT_STEPS 64 // The price of noting a parent, which bounds the memory too.

uint32_t gpu_host_of(struct gpu_join *join, uint32_t labels)
{
	const char *host = profile_label_value(join->from, labels, "host");
	return gpu_text(join,
			host ? host : profile_label_value(join->from, join->from->labels, "host"));
}

uint32_t gpu_pod_of(struct gpu_join *join, uint32_t labels)
{
	const char *given = profile_label_value(join->from, labels, "pod_uid");
	if (given)
		return gpu_text(join, given);
	char uid[POD_UID_BYTES];
	return pod_uid_of(profile_label_value(join->from, labels, "cgroup"), uid)
		       ? gpu_text(join, uid)
		       : 0;
}

static uint32_t add_member(struct gpu_join *join, uint32_t job)
{
	const char *name = strtab_text(&join->texts, join->jobs.items[job].name);
	vec_push(&join->members, (struct gpu_member){ name, job });
	return (uint32_t)join->members.count;
}

static void append(struct gpu_join *join, stretch_list *to, const stretch_list *more)
{
	vec_each(stretch, more)
		vec_push(to, *stretch);
	join->steps += more->count * GPU_STRETCH_STEPS;
}

static void add_holder(struct gpu_join *join, struct map *places, uint64_t key,
		       const struct gpu_track *holder, const struct gpu_readings *gpu)
{
	if (!map_get(places, key))
		map_put(places, key, add_member(join, holder->job));
	struct gpu_member *member = &join->members.items[map_get(places, key) - 1];
	append(join, &member->turns, &gpu->turns);
	stretch_list *own = &member->kept;
	size_t before = own->count;
	vec_each(held, &holder->stretches) {
		stretches_each(stretch, &gpu->kept, held->start, held->end)
			vec_push(own, stretch_within(stretch, held->start, held->end));
	}
	join->steps += (own->count - before) * GPU_STRETCH_STEPS;
}

void gpu_members_add(struct gpu_join *join, const struct gpu_readings *gpu)
{
	uint32_t host = join->devices.items[gpu->device].host;
	for (size_t i = 0; i < gpu->holder_count && !gpu_is_spent(join); i++) {
		const struct gpu_track *holder = &gpu->holders[i];
		if (!holder->stretches.count)
			continue;
		add_holder(join, &join->by_pid, gpu_key(host, (uint32_t)holder->pid), holder, gpu);
		if (holder->pod)
			add_holder(join, &join->by_pod, gpu_key(host, holder->pod), holder, gpu);
	}
}

static void note_lineage(struct gpu_join *join, const struct profile_process *process)
{
	uint32_t host = gpu_host_of(join, process->labels);
	const char *rest = profile_text(join->from, process->ancestors);
	uint32_t child = (uint32_t)process->pid, parent = (uint32_t)process->parent_pid;
	size_t known = join->parents.count;
	join->steps += strlen(rest);
	for (int n = 0; parent && n < MAX_GENERATIONS; n++) {
		map_put(&join->parents, gpu_key(host, child), parent);
		char *end;
		child = parent;
		parent = (uint32_t)strtoul(rest, &end, 10);
		rest = end;
	}
	join->steps += (join->parents.count - known) * PARENT_STEPS;
}

void gpu_members_settle(struct gpu_join *join)
{
	if (!join->members.count)
		return;
	vec_each(member, &join->members) {
		stretches_unite(&member->kept);
		stretches_unite(&member->turns);
	}
	vec_each(process, &join->from->processes)
		if (!gpu_is_spent(join))
			note_lineage(join, process);
}

void gpu_members_clear(struct gpu_join *join)
{
	vec_each(member, &join->members) {
		vec_free(&member->kept);
		vec_free(&member->turns);
	}
	vec_free(&join->members);
	map_deinit(&join->by_pid);
	map_deinit(&join->by_pod);
	map_deinit(&join->by_row);
	map_deinit(&join->parents);
	strtab_deinit(&join->blends);
	vec_free(&join->blended);
}

// A member with the stretches of them all, and the job of the first.
static uint32_t blend(struct gpu_join *join, const uint32_t *places, size_t count)
{
	uint32_t id = strtab_add(&join->blends, places, count * sizeof(*places));
	if (id < join->blended.count)
		return join->blended.items[id];
	uint32_t place = add_member(join, join->members.items[*places - 1].job);
	struct gpu_member *all = &join->members.items[place - 1];
	for (size_t i = 0; i < count && !gpu_is_spent(join); i++) {
		append(join, &all->kept, &join->members.items[places[i] - 1].kept);
		append(join, &all->turns, &join->members.items[places[i] - 1].turns);
	}
	stretches_unite(&all->kept);
	stretches_unite(&all->turns);
	vec_push(&join->blended, place);
	return place;
}

// 0 for none.
static uint32_t find_member(struct gpu_join *join, const struct profile_process *process)
{
	uint32_t host = gpu_host_of(join, process->labels), places[MAX_GENERATIONS + 1];
	size_t count = 0;
	uint32_t pid = (uint32_t)process->pid, parent = (uint32_t)process->parent_pid;
	// Init keeps descriptors for its services, a GPU's among them. That does not make one job
	// of the whole host.
	for (int n = 0; pid && (pid != 1 || !n) && n < MAX_GENERATIONS; n++) {
		places[count] = (uint32_t)map_get(&join->by_pid, gpu_key(host, pid));
		count += places[count] != 0;
		pid = parent;
		parent = (uint32_t)map_get(&join->parents, gpu_key(host, pid));
	}
	places[count] =
		(uint32_t)map_get(&join->by_pod, gpu_key(host, gpu_pod_of(join, process->labels)));
	count += places[count] != 0;
	return count > 1 ? blend(join, places, count) : places[0];
}

const struct gpu_member *gpu_join_member(struct gpu_join *join, uint32_t thread)
{
	if (!join->members.count || gpu_is_spent(join))
		return NULL;
	uint32_t row = join->from->threads.items[thread].process;
	uint64_t found = map_get(&join->by_row, row);
	if (!found) {
		found = 1 + (uint64_t)find_member(join, &join->from->processes.items[row]);
		map_put(&join->by_row, row, found);
	}
	return found > 1 ? &join->members.items[found - 2] : NULL;
}
