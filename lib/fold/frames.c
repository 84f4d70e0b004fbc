// Enters sites into the profile. Each remembers its rows, and the stack that it last led to, so a
// stack that has been seen costs no hashing.
#include "fold/state.h"

static uint32_t string_row(struct profile *profile, const struct sites *sites, uint32_t text)
{
	if (!text)
		return 0;
	const struct interned *entry = &sites->texts.entries.items[text];
	return profile_string_sized(profile, entry->data, entry->size);
}

static uint32_t module_row(struct folder *f, struct sites *sites, const struct site *site)
{
	if (site->owner)
		return profile_module(f->profile, (struct profile_module){ string_row(
							  f->profile, sites, site->owner) });
	if (sites->stamp != f->stamp) {
		struct profile_module module = { profile_string(f->profile, sites->path) };
		module.build_id = profile_string(f->profile, sites->build_id);
		sites->row = profile_module(f->profile, module);
		sites->stamp = f->stamp;
	}
	return sites->row;
}

// A frame without a name is shown by the start of its function.
static void drop_address(struct profile_frame *frame, const struct site *site)
{
	if (site->frames[0].name || frame->address > frame->entry_distance) {
		frame->address = site->frames[0].name ? 0 : frame->address - frame->entry_distance;
		frame->entry_distance = 0;
	}
}

static void add_frames(struct folder *f, const struct resolved *resolved)
{
	struct profile *profile = f->profile;
	struct sites *sites = resolved->sites;
	struct site *site = resolved->site;
	struct profile_frame frame = {
		.address = site->address,
		.module = module_row(f, sites, site),
		.entry_distance = site->entry_distance,
		.kind = strcmp(sites->path, MODULES_ANONYMOUS) == 0 ? FRAME_JIT : resolved->kind,
		.flags = site->flags & SITE_FILE_OFFSET ? FRAME_FILE_OFFSET : 0,
	};
	if (f->options.names_only)
		drop_address(&frame, site);
	for (size_t i = 0; i < site->count; i++) {
		struct site_frame *from = &site->frames[i];
		struct profile_function function = { string_row(profile, sites, from->name) };
		struct profile_frame row = frame;
		if (!f->options.names_only) {
			function.start_line = from->start_line;
			function.system_name = string_row(profile, sites, from->system_name);
			row.line = from->line;
			row.flags |= from->discriminator << FRAME_DISCRIMINATOR_SHIFT;
		}
		if (!f->options.names_only || frame.kind == FRAME_PYTHON)
			function.file = string_row(profile, sites, from->file);
		row.function = profile_function(profile, function);
		from->row = profile_frame(profile, row);
		frame.flags |= FRAME_INLINED;
	}
	site->stamp = f->stamp;
	site->stack = 0;
}

struct site *frames_share_site(struct sites *sites, uint64_t offset, struct site *site)
{
	uint32_t name = site->frames[0].name;
	if (site->count > 1 || (site->flags & SITE_PROVISIONAL) ||
	    (!name && !site->entry_distance) || sites_find(sites, offset) != site)
		return site;
	// The first of its kind is entered under a hash too, so that it is forgotten with the rest.
	uint64_t kind[] = { name, name ? 0 : site->address - site->entry_distance, site->flags,
			    (uintptr_t)site->rule };
	uint64_t key = hash_bytes(kind, sizeof(kind));
	struct site *first = sites_find(sites, key);
	map_put_pointer(&sites->by_offset, first ? offset : key, first ? first : site);
	return first ? first : site;
}

static uint32_t push_unmapped(struct profile *profile, uint32_t parent)
{
	struct profile_module module = { profile_string(profile, "[unknown]") };
	struct profile_frame frame = { .module = profile_module(profile, module) };
	return profile_stack(profile, parent, profile_frame(profile, frame));
}

static uint32_t push(struct folder *f, uint32_t parent, const struct resolved *resolved)
{
	struct site *site = resolved->site;
	f->stats.unnamed_frames += !site || !site->frames[0].name;
	if (!site)
		return push_unmapped(f->profile, parent);
	resolved->sites->touched = true;
	if (site->stamp != f->stamp)
		add_frames(f, resolved);
	if (!site->stack || site->parent != parent) {
		site->parent = site->stack = parent;
		for (size_t i = 0; i < site->count; i++)
			site->stack = profile_stack(f->profile, site->stack, site->frames[i].row);
	}
	return site->stack;
}

uint32_t frames_marker(struct folder *f, uint32_t parent, const char *name)
{
	return profile_stack(f->profile, parent,
			     profile_named_frame(f->profile, name, FRAME_MARKER));
}

uint32_t frames_stack(struct folder *f, const struct resolved *resolved, size_t count,
		      bool truncated)
{
	size_t depth = 1; // For the marker.
	for (size_t i = 0; i < count; i++) {
		depth += resolved[i].site ? resolved[i].site->count : 1;
		if (depth > PROFILE_MAX_DEPTH) {
			count = i;
			truncated = true;
		}
	}
	if (truncated && !f->truncated_stack)
		f->truncated_stack = frames_marker(f, 0, "[truncated]");
	f->stats.truncated_stacks += truncated;
	f->stats.frames += count;
	uint32_t stack = truncated ? f->truncated_stack : 0;
	while (count)
		stack = push(f, stack, &resolved[--count]);
	return stack;
}
