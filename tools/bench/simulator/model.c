#include "tools/bench/simulator/model.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/copier.h"

#define PODS 20 // On each node.
#define THREADS 4 // In each pod.
#define POD_LIFE (10 * HOUR)
#define LEAST_STACKS 100 // That a recorded program must have.
#define LEAST_HANDLERS 4
#define HANDLER_DEPTH 4 // Where a service's own frame goes in a recorded stack.
#define DRAWS (1 << 20) // The size of the table that ranks are drawn from.

struct program {
	uint32_t name;
	VEC(uint32_t) stacks;
};

struct model {
	const struct profile *recording;
	unsigned services, stacks;
	VEC(struct program) programs;
	uint16_t *depths; // Of each recorded stack.
	uint32_t *ranks; // Rank r takes a share of them that goes as 1 / (r + 1).
	atomic_bool *seen;
};

// One pod of a snapshot that is being made.
struct pod {
	struct model *model;
	struct copier *copier;
	unsigned service, handlers;
	const struct program *program;
	char name[64];
	uint32_t module, threads[THREADS];
	struct map frames; // From the recording's to the snapshot's.
	// The same for stacks. Those below `first` are another pod's, and likewise for handlers.
	uint32_t *memo, first, handler, handler_first;
};

// The same numbers in every run, unlike base/hash.h's.
static uint64_t next_random(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15U;
	value = (value ^ value >> 31) * 0xd6e8feb86659fd93U;
	value = (value ^ value >> 29) * 0xd6e8feb86659fd93U;
	return value ^ value >> 32;
}

static void find_programs(struct model *model)
{
	const struct profile *from = model->recording;
	SCOPED(map_deinit) struct map known = { 0 }, places = { 0 };
	vec_each(sample, &from->samples) {
		uint32_t name =
			from->processes.items[from->threads.items[sample->thread].process].name;
		if (model->depths[sample->stack] < HANDLER_DEPTH || map_get(&known, sample->stack))
			continue;
		map_put(&known, sample->stack, 1);
		if (!map_get(&places, name)) {
			vec_push(&model->programs, (struct program){ name });
			map_put(&places, name, model->programs.count);
		}
		vec_push(&model->programs.items[map_get(&places, name) - 1].stacks, sample->stack);
	}
	for (size_t at = model->programs.count; at--;) {
		if (model->programs.items[at].stacks.count >= LEAST_STACKS)
			continue;
		vec_free(&model->programs.items[at].stacks);
		vec_remove(&model->programs, at, 1);
	}
}

struct model *model_create(const struct profile *recording, unsigned services, unsigned stacks,
			   struct error *err)
{
	struct model *model = mem_zeroed(1, sizeof(*model));
	*model = (struct model){ recording,
				 services,
				 stacks,
				 .depths = mem_zeroed(recording->stacks.count, sizeof(uint16_t)),
				 .ranks = mem_zeroed(DRAWS, sizeof(uint32_t)),
				 .seen = mem_zeroed((size_t)services * stacks,
						    sizeof(atomic_bool)) };
	for (size_t i = 1; i < recording->stacks.count; i++)
		model->depths[i] = model->depths[recording->stacks.items[i].parent] + 1;
	for (size_t i = 0; i < DRAWS; i++)
		model->ranks[i] = MIN((uint32_t)pow(stacks + 1, (double)i / DRAWS) - 1, stacks - 1);
	find_programs(model);
	if (model->programs.count)
		return model;
	error_format(err, EINVAL, "no program in the recording has %d stacks", LEAST_STACKS);
	model_destroy(model);
	return NULL;
}

void model_destroy(struct model *model)
{
	if (!model)
		return;
	vec_each(program, &model->programs)
		vec_free(&program->stacks);
	vec_free(&model->programs);
	free(model->depths);
	free(model->ranks);
	free(model->seen);
	free(model);
}

size_t model_stacks_seen(const struct model *model)
{
	size_t count = 0;
	for (size_t i = 0; i < (size_t)model->services * model->stacks; i++)
		count += model->seen[i];
	return count;
}

static void name_service(unsigned service, char name[64])
{
	static const char *const areas[] = { "search",	"checkout", "feed",    "ads",	  "media",
					     "billing", "auth",	    "catalog", "routing", "mail",
					     "fraud",	"chat",	    "reviews", "stock",	  "maps" };
	static const char *const parts[] = { "api",   "ranker", "worker", "indexer", "gateway",
					     "cache", "export", "batch",  "render",  "sync",
					     "store", "queue",	"proxy",  "report" };
	unsigned all = ARRAY_SIZE(areas) * ARRAY_SIZE(parts);
	snprintf(name, 64, "%s-%s%.0u", areas[service % ARRAY_SIZE(areas)],
		 parts[service % ARRAY_SIZE(parts)], service / all);
}

PRINTF(4, 5)
static uint32_t with(struct profile *profile, uint32_t set, const char *key, const char *fmt, ...)
{
	char value[256];
	va_list arguments;
	va_start(arguments, fmt);
	vsnprintf(value, sizeof(value), fmt, arguments);
	va_end(arguments);
	return profile_label_with(profile, set, key, value);
}

// `state` stands for the pod's place and generation.
static void begin_pod(struct pod *pod, uint64_t *state)
{
	const struct model *model = pod->model;
	struct profile *to = pod->copier->to;
	// The first services have the most replicas.
	double chance = (double)(next_random(state) % DRAWS) / DRAWS;
	pod->service = (unsigned)(pow(chance, 1.3) * model->services);
	pod->program = &model->programs.items[pod->service % model->programs.count];
	pod->handlers = MAX(model->stacks / pod->program->stacks.count + 1, LEAST_HANDLERS);
	name_service(pod->service, pod->name);

	uint64_t id[6], build = next_random(&(uint64_t){ pod->service });
	for (size_t i = 0; i < ARRAY_SIZE(id); i++)
		id[i] = next_random(state);
	SCOPED(buf_deinit) struct buf container = { 0 }, uid = { 0 }, build_id = { 0 };
	text_append_hex(&container, (const uint8_t *)id, 32);
	text_append_hex(&uid, (const uint8_t *)(id + 4), 16);
	text_append_hex(&build_id, (const uint8_t *)&build, sizeof(build));
	SCOPED(mem_release) char *path = mem_printf("/app/%s", pod->name);
	pod->module = profile_module(
		to, (struct profile_module){ profile_string(to, path),
					     profile_string(to, buf_text(&build_id)) });
	uint32_t set = with(to, 0, "service", "%s", pod->name);
	set = with(to, set, "workload", "%s", pod->name);
	set = with(to, set, "workload_kind", "Deployment");
	set = with(to, set, "namespace", "%.*s", (int)strcspn(pod->name, "-"), pod->name);
	set = with(to, set, "pod", "%s-%.9s-%.5s", pod->name, buf_text(&build_id), buf_text(&uid));
	set = with(to, set, "pod_uid", "%s", buf_text(&uid));
	set = with(to, set, "container", "app");
	set = with(to, set, "container_id", "%s", buf_text(&container));
	set = with(to, set, "image", "registry.example/%s:%.7s", pod->name, buf_text(&build_id));
	set = with(to, set, "cgroup", "/kubepods/burstable/pod%s/%s", buf_text(&uid),
		   buf_text(&container));
	int32_t pid = (int32_t)(id[0] % 4000000) + 1000;
	uint32_t name = profile_string_sized(to, pod->name, MIN(strlen(pod->name), 15));
	uint32_t process = profile_process(to, (struct profile_process){ pid, 1, name, set });
	for (int32_t i = 0; i < THREADS; i++)
		pod->threads[i] =
			profile_thread(to, (struct profile_thread){ process, pid + i, name });
}

// Each service has a binary of its own, and shares libraries and the kernel with the others.
static uint32_t frame_of(struct pod *pod, uint32_t frame)
{
	const struct profile *from = pod->model->recording;
	struct copier *copier = pod->copier;
	struct profile_frame row = from->frames.items[frame];
	const char *path = profile_text(from, from->modules.items[row.module].path);
	if (*path != '/' || strstr(path, ".so"))
		return copier_frame(copier, frame);
	if (!map_get(&pod->frames, frame)) {
		struct profile_function function = from->functions.items[row.function];
		function.name = copier_string(copier, function.name);
		function.system_name = copier_string(copier, function.system_name);
		function.file = copier_string(copier, function.file);
		row.function = profile_function(copier->to, function);
		row.module = pod->module;
		map_put(&pod->frames, frame, profile_frame(copier->to, row));
	}
	return (uint32_t)map_get(&pod->frames, frame);
}

// Stacks are appended without a search, as the memo keeps one pod from having any twice.
static uint32_t append_stack(struct profile *to, uint32_t parent, uint32_t frame)
{
	vec_push(&to->stacks, (struct profile_stack){ parent, frame });
	return (uint32_t)to->stacks.count - 1;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as a recorded stack.
static uint32_t stack_of(struct pod *pod, uint32_t stack)
{
	uint16_t depth = pod->model->depths[stack];
	if (!stack || pod->memo[stack] >= (depth < HANDLER_DEPTH ? pod->first : pod->handler_first))
		return pod->memo[stack];
	struct profile *to = pod->copier->to;
	const struct profile_stack *row = &pod->model->recording->stacks.items[stack];
	uint32_t copy = append_stack(to, stack_of(pod, row->parent), frame_of(pod, row->frame));
	if (depth == HANDLER_DEPTH) {
		SCOPED(mem_release)
		char *name = mem_printf("%s/handler_%u", pod->name, pod->handler);
		copy = append_stack(to, copy, profile_named_frame(to, name, FRAME_NATIVE));
	}
	return pod->memo[stack] = copy;
}

// The samples from `first` on have ranks in place of stacks.
static void give_stacks(struct pod *pod, size_t first)
{
	struct profile *to = pod->copier->to;
	size_t count = to->samples.count - first;
	SCOPED(mem_release) uint32_t *next = mem_zeroed(count + 1, sizeof(*next));
	SCOPED(mem_release) uint32_t *heads = mem_zeroed(pod->handlers, sizeof(*heads));
	for (uint32_t at = 1; at <= count; at++) {
		uint32_t *head = &heads[to->samples.items[first + at - 1].stack % pod->handlers];
		next[at] = *head;
		*head = at;
	}
	pod->first = (uint32_t)to->stacks.count;
	for (pod->handler = 0; pod->handler < pod->handlers; pod->handler++) {
		pod->handler_first = (uint32_t)to->stacks.count;
		for (uint32_t at = heads[pod->handler]; at; at = next[at]) {
			uint32_t *stack = &to->samples.items[first + at - 1].stack;
			size_t which = *stack / pod->handlers + 37 * pod->service;
			*stack = stack_of(
				pod,
				pod->program->stacks.items[which % pod->program->stacks.count]);
		}
	}
}

static void add_sample(struct pod *pod, uint32_t rank, unsigned thread, int64_t time,
		       uint64_t count)
{
	atomic_store_explicit(&pod->model->seen[(size_t)pod->service * pod->model->stacks + rank],
			      true, memory_order_relaxed);
	vec_push(&pod->copier->to->samples,
		 (struct profile_sample){ time, (int64_t)count * (SECOND / MODEL_RATE), count, 0,
					  pod->threads[thread], rank });
}

static void add_samples(struct pod *pod, size_t count, bool coarse, uint64_t *state)
{
	const struct model *model = pod->model;
	const struct profile *to = pod->copier->to;
	if (coarse) {
		SCOPED(mem_release) uint32_t *counts = mem_zeroed(model->stacks, sizeof(*counts));
		while (count--)
			counts[model->ranks[next_random(state) % DRAWS]]++;
		for (uint32_t rank = 0; rank < model->stacks; rank++)
			if (counts[rank])
				add_sample(pod, rank, 0, to->start, counts[rank]);
		return;
	}
	// Each sample falls anywhere in its own part of the window, so a thread's are in order.
	uint64_t each = count / THREADS + 1, part = (uint64_t)(to->end - to->start) / each;
	for (size_t i = 0; i < count; i++) {
		int64_t offset = (int64_t)(i % each * part + next_random(state) % part);
		add_sample(pod, model->ranks[next_random(state) % DRAWS], (unsigned)(i / each),
			   to->start + offset - offset % MILLISECOND, 1);
	}
}

struct profile *model_snapshot(struct model *model, unsigned node, int64_t start, int64_t end,
			       bool coarse)
{
	struct profile *to = profile_create();
	to->start = start;
	to->end = end;
	to->labels =
		with(to, with(to, 0, "host", "node-%03u", node), "zone", "eu-%u", node % 3 + 1);
	to->attributes = with(to, 0, "cpus", "%d", 2 * MODEL_BUSY_CPUS);
	profile_event(to, "cpu-clock", "nanoseconds", SECOND / MODEL_RATE);
	SCOPED(copier_deinit) struct copier copier = copier_over(model->recording, to, false);

	SCOPED(mem_release)
	uint32_t *memo = mem_zeroed(model->recording->stacks.count, sizeof(*memo));
	struct pod pods[PODS];
	double loads[PODS], total = 0;
	for (unsigned i = 0; i < PODS; i++) {
		uint64_t place = (uint64_t)node * PODS + i, state = place;
		int64_t generation = (start + (int64_t)(next_random(&state) % POD_LIFE)) / POD_LIFE;
		state = place << 32 | (uint64_t)generation;
		pods[i] = (struct pod){ model, &copier, .memo = memo };
		begin_pod(&pods[i], &state);
		// Pods differ in load, and each service's swells and ebbs.
		double phase = (double)start / SECOND / (200 + 7 * pods[i].service);
		total += loads[i] = (double)(1 + next_random(&state) % 4) * (1.5 + sin(phase));
	}
	double samples = (double)(end - start) / SECOND * MODEL_RATE * MODEL_BUSY_CPUS, reached = 0;
	uint64_t state = (uint64_t)start + node;
	for (unsigned i = 0; i < PODS; i++) {
		long before = lround(reached);
		reached += samples * loads[i] / total;
		size_t first = to->samples.count;
		add_samples(&pods[i], (size_t)(lround(reached) - before), coarse, &state);
		give_stacks(&pods[i], first);
		map_deinit(&pods[i].frames);
	}
	return to;
}
