#include "process/space.h"

struct space *space_share(struct space *space)
{
	if (space)
		space->refs++;
	return space;
}

void space_release(struct space **slot, size_t *total)
{
	struct space *space = *slot;
	*slot = NULL;
	if (!space || --space->refs)
		return;
	vec_each(mapping, &space->mappings)
		binding_release(&mapping->binding);
	*total -= space->mappings.count;
	vec_free(&space->mappings);
	free(space);
}

static struct space *own(struct space **slot, bool room, size_t *total)
{
	if (*slot && (*slot)->refs == 1)
		return *slot;
	struct space *copy = mem_zeroed(1, sizeof(*copy));
	copy->refs = 1;
	if (*slot && room) {
		vec_reserve(&copy->mappings, (*slot)->mappings.count + 1);
		vec_each(mapping, &(*slot)->mappings) {
			binding_retain(&mapping->binding);
			vec_push(&copy->mappings, *mapping);
		}
	}
	*total += copy->mappings.count;
	space_release(slot, total);
	*slot = copy;
	return copy;
}

// Returns the position of the hole.
static size_t clear(struct space *space, uint64_t start, uint64_t end, bool room)
{
	size_t at = space_search(space, start);
	if (at < space->mappings.count && space->mappings.items[at].start < start) {
		struct mapping whole = space->mappings.items[at];
		space->mappings.items[at++].end = start;
		if (whole.end > end && room) {
			binding_retain(&whole.binding);
			vec_open(&space->mappings, at);
			space->mappings.items[at] = whole;
		}
	}
	size_t past = at;
	for (; past < space->mappings.count && space->mappings.items[past].end <= end; past++)
		binding_release(&space->mappings.items[past].binding);
	vec_remove(&space->mappings, at, past - at);
	if (at < space->mappings.count && space->mappings.items[at].start < end) {
		struct mapping *rest = &space->mappings.items[at];
		rest->offset += end - rest->start;
		rest->start = end;
	}
	return at;
}

// A JIT reports the same memory over and over, as it makes pages writable and executable in turn.
static bool continues(const struct mapping *before, const struct mapping *after)
{
	return before->end == after->start && !before->binding.source->is_file &&
	       before->binding.source == after->binding.source &&
	       strcmp(before->binding.source->claim.path, MODULES_ANONYMOUS) == 0;
}

static void join(struct space *space, size_t at)
{
	struct mapping *items = space->mappings.items;
	if (!at || at >= space->mappings.count || !continues(&items[at - 1], &items[at]))
		return;
	items[at - 1].end = items[at].end;
	binding_release(&items[at].binding);
	vec_remove(&space->mappings, at, 1);
}

bool space_map(struct space **slot, struct mapping mapping, bool room, size_t *total)
{
	struct space *space = own(slot, room, total);
	room = room && space->mappings.count < SPACE_MAX_MAPPINGS;
	*total -= space->mappings.count;
	size_t at = clear(space, mapping.start, mapping.end, room);
	if (room) {
		vec_open(&space->mappings, at);
		space->mappings.items[at] = mapping;
		join(space, at + 1);
		join(space, at);
	} else {
		binding_release(&mapping.binding);
	}
	*total += space->mappings.count;
	return room;
}
