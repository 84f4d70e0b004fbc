#include "profile/ipc.h"

#include "profile/tree.h"

static const char *const events[] = { "cycles", "instructions" };

static bool has_samples(const struct profile *profile, const char *event)
{
	struct measure measure;
	return measure_init(&measure, profile, &(struct output_options){ event },
			    &(struct error){ 0 }) &&
	       measure.shown[measure.first] && measure.sampled[measure.first];
}

static void add_event(struct ipc *ipc, const struct profile *profile, size_t which, bool no_inline)
{
	struct output_options options = { events[which], .no_inline = no_inline };
	SCOPED(tree_deinit) struct tree tree = { 0 };
	if (!tree_init(&tree, profile, &options, TREE_SAMPLE_NODES, &(struct error){ 0 }))
		return;
	for (size_t i = 0; i < profile->samples.count; i++) {
		if (!tree.sample_nodes[i])
			continue;
		const char *name = tree_name(&tree, &tree.nodes.items[tree.sample_nodes[i]]);
		uint32_t id = strtab_add(&ipc->names, name, strlen(name));
		if (id == ipc->sums.count)
			vec_push(&ipc->sums, (struct ipc_sum){ 0 });
		ipc->sums.items[id].weights[which] += (double)profile->samples.items[i].weight;
		ipc->sums.items[id].samples[which] += (double)profile->samples.items[i].count;
	}
}

struct ipc ipc_of(const struct profile *profile, bool no_inline)
{
	struct ipc ipc = { 0 };
	if (profile->events.count < 2 || !has_samples(profile, events[0]) ||
	    !has_samples(profile, events[1]))
		return ipc;
	vec_reserve(&ipc.sums, 1);
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		add_event(&ipc, profile, i, no_inline);
	return ipc;
}

void ipc_deinit(struct ipc *ipc)
{
	strtab_deinit(&ipc->names);
	vec_free(&ipc->sums);
}

double ipc_find(const struct ipc *ipc, const char *function)
{
	uint32_t id;
	if (!ipc->sums.count || !strtab_find(&ipc->names, function, strlen(function), &id))
		return 0;
	const struct ipc_sum *sum = &ipc->sums.items[id];
	bool known = MIN(sum->samples[0], sum->samples[1]) >= IPC_LEAST_SAMPLES &&
		     MIN(sum->weights[0], sum->weights[1]) > 0;
	return known ? sum->weights[1] / sum->weights[0] : 0;
}
