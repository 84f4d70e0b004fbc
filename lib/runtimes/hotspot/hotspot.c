// Java frames, from HotSpot's own tables. See docs/java.md.
#include "runtimes/hotspot/scout.h"
#include "runtimes/hotspot/walk.h"

#define MAX_SEARCHES 4096

// Whether a process has mapped libjvm.so, while its mappings stay as they were.
struct search {
	const struct space *space;
	size_t count;
	uint64_t library; // Its address, or 0.
};

struct stepped {
	size_t index;
	uint64_t address;
	struct java_frame frame;
};

struct hotspot {
	struct runtime_host *host;
	struct answers answers;
	struct map search_ids; // By pid: one more than a position in `searches`.
	VEC(struct search) searches;
	VEC(struct stepped) stepped; // In the sample at hand.
	bool taking_notes; // Those for the coming round have begun to arrive.
};

static void forget_searches(struct hotspot *h)
{
	map_deinit(&h->search_ids);
	vec_free(&h->searches);
}

static struct mapping *find_library(struct hotspot *h, const struct process *process)
{
	const struct space *space = process ? process->space : NULL;
	if (!space)
		return NULL;
	uint64_t id = map_get(&h->search_ids, (uint32_t)process->pid);
	const struct search *last = id ? &h->searches.items[id - 1] : NULL;
	if (last && last->space == space && !last->library && last->count == space->mappings.count)
		return NULL;
	struct mapping *library = last && last->library ? space_find(space, last->library) : NULL;
	if (library && hotspot_is_library(library->binding.source->claim.path))
		return library;
	library = NULL;
	vec_each(mapping, &space->mappings)
		if (!library && hotspot_is_library(mapping->binding.source->claim.path))
			library = mapping;
	if (h->searches.count == MAX_SEARCHES)
		forget_searches(h);
	vec_push(&h->searches,
		 (struct search){ space, space->mappings.count, library ? library->start : 0 });
	map_put(&h->search_ids, (uint32_t)process->pid, h->searches.count);
	return library;
}

// Only between samples, as it ends the life of their sites.
static void trim_answers(struct hotspot *h)
{
	if (h->host->live && sites_bytes(&h->answers.sites) > ANSWERS_MAX_BYTES)
		answers_clear(&h->answers);
}

static enum unwind_advice step(void *state, const struct runtime_sample *sample, size_t index,
			       struct frame *frame, const struct machine *machine)
{
	struct hotspot *h = state;
	if (h->stepped.count && index <= h->stepped.items[h->stepped.count - 1].index)
		h->stepped.count = 0; // That sample was never offered for naming.
	struct java_walk walk = { &h->answers, sample, find_library(h, sample->process), machine };
	if (!walk.library)
		return UNWIND_NO_ADVICE;
	if (!h->stepped.count)
		trim_answers(h);
	struct stepped stepped = { index, frame->pc - !frame->interrupted };
	enum unwind_advice advice = java_step(&walk, frame, &stepped.frame);
	vec_push(&h->stepped, stepped);
	return advice;
}

// Returns whether something was lost.
static bool apply(struct hotspot *h, const struct java_frame *frame, struct resolved *out)
{
	if (frame->site)
		*out = (struct resolved){ &h->answers.sites, frame->site, frame->kind };
	if (frame->notice)
		profile_add_notice(h->host->profile, frame->notice);
	return frame->lost;
}

static void rewrite(void *state, const struct runtime_sample *sample, struct runtime_stack *stack)
{
	struct hotspot *h = state;
	struct java_walk walk = { &h->answers, sample, find_library(h, sample->process) };
	bool lost = false;
	if (walk.library && stack->places) {
		vec_each(each, &h->stepped)
			if (each->index < stack->count &&
			    stack->addresses[each->index] == each->address)
				lost |= apply(h, &each->frame, &stack->frames[each->index]);
	} else if (walk.library) {
		trim_answers(h);
		for (size_t i = 0; i < stack->count; i++) {
			if (!stack->frames[i].foreign)
				continue;
			struct java_frame frame = java_name(&walk, stack->addresses[i] + !!i, !i);
			lost |= apply(h, &frame, &stack->frames[i]);
		}
	}
	h->stepped.count = 0;
	if (lost)
		profile_add_loss(h->host->profile, "incomplete_java_stacks", 1);
}

static void take_note(void *state, struct cursor note)
{
	struct hotspot *h = state;
	size_t bytes = sites_bytes(&h->answers.sites);
	h->stepped.count = 0;
	if (!h->taking_notes && bytes > ANSWERS_MAX_BYTES)
		answers_clear(&h->answers);
	else if (bytes > ANSWERS_MAX_REPLAYED)
		return;
	h->taking_notes = true;
	answers_take_note(&h->answers, note);
}

static void begin_round(void *state)
{
	struct hotspot *h = state;
	h->taking_notes = false;
	h->stepped.count = 0;
	forget_searches(h);
	if (!h->host->replaying)
		answers_clear(&h->answers);
	jvms_begin_round(&h->answers.jvms);
}

static size_t bytes(const void *state)
{
	const struct hotspot *h = state;
	return h->answers.jvms.bytes + h->answers.jvms.by_pid.count * sizeof(struct probe) +
	       sites_bytes(&h->answers.sites);
}

static void *create(struct runtime_host *host, void *scout)
{
	(void)scout;
	struct hotspot *h = mem_zeroed(1, sizeof(*h));
	h->host = h->answers.jvms.host = host;
	h->answers.jvms.round = 1;
	sites_describe(&h->answers.sites, "[java]", &(struct build_id){ 0 });
	return h;
}

static void destroy(void *state)
{
	struct hotspot *h = state;
	answers_deinit(&h->answers);
	forget_searches(h);
	vec_free(&h->stepped);
	free(h);
}

const struct runtime_ops hotspot_ops = {
	.create = create,
	.destroy = destroy,
	.begin_round = begin_round,
	.bytes = bytes,
	.take_note = take_note,
	.step = step,
	.rewrite = rewrite,
	.scout_create = hotspot_scout_create,
	.scout_destroy = hotspot_scout_destroy,
	.scout_mapped = hotspot_scout_mapped,
};
