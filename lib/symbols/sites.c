#include "symbols/sites.h"

#include "base/text.h"

#define MAX_ENTRY_DISTANCE (16 * MIB)
#define BLOCK_BYTES 512

struct stretch {
	uint64_t first, last;
	uint32_t name, system_name;
};

void sites_clear(struct sites *sites)
{
	map_deinit(&sites->by_offset);
	map_deinit(&sites->stretches);
	strtab_deinit(&sites->texts);
	strtab_deinit(&sites->rules);
	arena_deinit(&sites->arena);
}

void sites_deinit(struct sites *sites)
{
	sites_clear(sites);
	free(sites->path);
	free(sites->build_id);
	*sites = (struct sites){ 0 };
}

size_t sites_bytes(const struct sites *sites)
{
	return map_bytes(&sites->by_offset) + map_bytes(&sites->stretches) +
	       strtab_bytes(&sites->texts) + strtab_bytes(&sites->rules) + sites->arena.bytes;
}

void sites_describe(struct sites *sites, const char *path, const struct build_id *id)
{
	SCOPED(buf_deinit) struct buf hex = { 0 };
	text_append_hex(&hex, id->bytes, id->size);
	free(sites->path);
	free(sites->build_id);
	sites->path = mem_string(path);
	sites->build_id = mem_string(buf_text(&hex));
}

uint32_t sites_text(struct sites *sites, const char *text)
{
	if (!*text)
		return 0;
	if (!sites->texts.entries.count)
		strtab_add(&sites->texts, "", 0);
	return strtab_add(&sites->texts, text, strlen(text));
}

static void take_answer(struct sites *sites, struct site *site, const struct parser_answer *answer)
{
	const struct binary_names *names = &answer->names;
	for (size_t i = 0; i < names->count; i++) {
		const struct binary_frame *from = &names->frames[i];
		struct site_frame *to = &site->frames[i];
		to->name = sites_text(sites, names->text + from->name);
		to->system_name = sites_text(sites, names->text + from->system_name);
		to->file = sites_text(sites, names->text + from->file);
		to->line = from->line;
		to->start_line = from->start_line;
		to->discriminator = from->discriminator;
	}
	if (answer->function_start && site->address - answer->function_start < MAX_ENTRY_DISTANCE)
		site->entry_distance = (uint32_t)(site->address - answer->function_start);
	if (answer->has_rule) {
		uint32_t rule = strtab_add(&sites->rules, &answer->rule, sizeof(answer->rule));
		site->rule = (const void *)strtab_text(&sites->rules, rule);
	}
}

struct site *sites_add(struct sites *sites, uint64_t offset, uint64_t address,
		       const struct parser_answer *answer)
{
	size_t count = answer && answer->names.count ? answer->names.count : 1;
	size_t size = sizeof(struct site) + count * sizeof(struct site_frame);
	struct site *site = memset(arena_alloc(&sites->arena, size), 0, size);
	site->address = address;
	site->count = (uint16_t)count;
	if (answer)
		take_answer(sites, site, answer);
	map_put_pointer(&sites->by_offset, offset, site);
	return site;
}

void sites_note_stretch(struct sites *sites, const struct site *site,
			const struct binary_names *names)
{
	if (!names->same_before && !names->same_after)
		return;
	struct stretch stretch = { site->address - names->same_before,
				   site->address + names->same_after, site->frames[0].name,
				   site->frames[0].system_name };
	map_put_pointer(
		&sites->stretches, site->address / BLOCK_BYTES,
		memcpy(arena_alloc(&sites->arena, sizeof(stretch)), &stretch, sizeof(stretch)));
}

struct site *sites_add_neighbour(struct sites *sites, uint64_t offset, uint64_t address)
{
	const struct stretch *stretch = map_get_pointer(&sites->stretches, address / BLOCK_BYTES);
	if (!stretch || address < stretch->first || address > stretch->last)
		return NULL;
	struct site *site = sites_add(sites, offset, address, NULL);
	site->frames[0].name = stretch->name;
	site->frames[0].system_name = stretch->system_name;
	return site;
}
