#include "tools/collector/store/scribe.h"

#include "profile/copier.h"

#define DIGEST(...) hash_bytes((uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

struct scribe {
	struct profile *code;
	struct dictionary tables; // Its `code` is a shallow copy, made when it is needed.
	// A stack's digest, to its number. Digests are 64 bits and seeded, so two of a million
	// stacks share one with a chance of 3 in 100 million.
	struct map numbers;
	struct dictionary_extent stored, written;
};

static struct dictionary_extent extent(struct scribe *scribe)
{
	scribe->tables.code = *scribe->code;
	return dictionary_extent(&scribe->tables);
}

struct scribe *scribe_create(void)
{
	struct scribe *scribe = mem_zeroed(1, sizeof(*scribe));
	scribe->code = profile_create();
	vec_push(&scribe->tables.stacks, 0);
	scribe->stored = extent(scribe);
	return scribe;
}

struct scribe *scribe_resume(const struct dictionary *stored)
{
	// The rows differ from each other, so each is given the id that it had.
	struct scribe *scribe = scribe_create();
	const struct profile *from = &stored->code;
	vec_each(text, &from->strings.entries)
		strtab_add(&scribe->code->strings, text->data, text->size);
	vec_each(module, &from->modules)
		profile_module(scribe->code, *module);
	vec_each(function, &from->functions)
		profile_function(scribe->code, *function);
	vec_each(frame, &from->frames)
		profile_frame(scribe->code, *frame);
	for (size_t i = 1; i < from->stacks.count; i++)
		profile_stack(scribe->code, from->stacks.items[i].parent,
			      from->stacks.items[i].frame);
	SCOPED(mem_release) uint64_t *digests = scribe_digest(from);
	for (size_t number = 1; number < stored->stacks.count; number++) {
		vec_push(&scribe->tables.stacks, stored->stacks.items[number]);
		map_put(&scribe->numbers, digests[stored->stacks.items[number]], number);
	}
	scribe->stored = extent(scribe);
	return scribe;
}

void scribe_destroy(struct scribe *scribe)
{
	if (!scribe)
		return;
	profile_destroy(scribe->code);
	vec_free(&scribe->tables.stacks);
	map_deinit(&scribe->numbers);
	free(scribe);
}

size_t scribe_bytes(const struct scribe *scribe)
{
	return profile_bytes(scribe->code) + vec_bytes(&scribe->tables.stacks) +
	       map_bytes(&scribe->numbers);
}

uint64_t *scribe_digest(const struct profile *profile)
{
	SCOPED(mem_release)
	uint64_t *strings = mem_zeroed(profile->strings.entries.count, sizeof(uint64_t));
	SCOPED(mem_release) uint64_t *frames = mem_zeroed(profile->frames.count, sizeof(uint64_t));
	uint64_t *stacks = mem_zeroed(profile->stacks.count, sizeof(uint64_t));
	for (size_t i = 0; i < profile->strings.entries.count; i++)
		strings[i] = hash_bytes(profile->strings.entries.items[i].data,
					profile->strings.entries.items[i].size);
	for (size_t i = 0; i < profile->frames.count; i++) {
		const struct profile_frame *frame = &profile->frames.items[i];
		const struct profile_module *module = &profile->modules.items[frame->module];
		const struct profile_function *function =
			&profile->functions.items[frame->function];
		frames[i] = DIGEST(frame->address, (uint64_t)frame->line << 32 | frame->flags,
				   (uint64_t)frame->entry_distance << 32 | frame->kind,
				   strings[module->path], strings[module->build_id],
				   strings[function->name], strings[function->system_name],
				   strings[function->file], function->start_line);
	}
	for (size_t i = 1; i < profile->stacks.count; i++)
		stacks[i] = DIGEST(stacks[profile->stacks.items[i].parent],
				   frames[profile->stacks.items[i].frame]);
	return stacks;
}

uint32_t *scribe_number(struct scribe *scribe, const struct profile *profile,
			const uint64_t *digests)
{
	uint32_t *numbers = mem_zeroed(profile->stacks.count, sizeof(*numbers));
	SCOPED(copier_deinit) struct copier copier = copier_over(profile, scribe->code, false);
	vec_each(sample, &profile->samples) {
		uint32_t stack = sample->stack;
		if (!stack || numbers[stack])
			continue;
		numbers[stack] = (uint32_t)map_get(&scribe->numbers, digests[stack]);
		if (numbers[stack])
			continue;
		numbers[stack] = (uint32_t)scribe->tables.stacks.count;
		vec_push(&scribe->tables.stacks, copier_stack(&copier, stack));
		map_put(&scribe->numbers, digests[stack], numbers[stack]);
	}
	return numbers;
}

bool scribe_write_chunk(struct scribe *scribe, struct buf *out)
{
	scribe->written = extent(scribe);
	return dictionary_write_chunk(&scribe->tables, &scribe->stored, out);
}

void scribe_chunk_stored(struct scribe *scribe)
{
	scribe->stored = scribe->written;
}
