#include "symbols/identify.h"

#include <stdio.h>

#include "symbols/debug_files.h"
#include "symbols/pins.h"

bool build_id_matches(const struct build_id *recorded, const struct build_id *real)
{
	size_t size = MIN(recorded->size, real->size);
	for (size_t i = size; i < recorded->size; i++)
		if (recorded->bytes[i])
			return false;
	return size && memcmp(recorded->bytes, real->bytes, size) == 0;
}

const struct build_id *claim_build_id(const struct file_claim *claim)
{
	return claim->build_id.size ? &claim->build_id : &claim->listed_id;
}

bool claim_is_ambiguous(const struct file_claim *claim, const struct located *file)
{
	return claim->inode && (uint32_t)file->state.inode == (uint32_t)claim->inode &&
	       file->state.device != claim->device;
}

// `id` may be NULL.
static struct module *open_if(struct workshop *shop, const char *path, struct found *found,
			      const struct build_id *id)
{
	struct module *module = module_open(shop, path, found);
	if (module && id && id->size && !build_id_matches(id, &module->build_id)) {
		module_destroy(module, shop);
		return NULL;
	}
	return module;
}

static struct module *by_inode(struct workshop *shop, const struct origin *origin,
			       const struct file_claim *claim, const struct witness *witness,
			       struct module *known)
{
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	struct located pin = { .fd = -1 };
	bool pinned = origin->pins && pins_find(origin->pins, claim, witness->time, &pin);
	if (!pinned || claim_is_ambiguous(claim, &pin))
		finder_mapped(&shop->finder, claim, witness, !shop->live, &found);
	if (pinned && (found.readable < 0 || !found.file.certain))
		finder_reopen(&shop->finder, claim->device, &pin, &found);
	fd_release(&pin.fd);
	if (found.readable < 0)
		return NULL;
	if (known && memcmp(&known->file.state, &found.file.state, sizeof(found.file.state)) == 0) {
		known->file.since = MIN(known->file.since, found.file.since);
		return known;
	}
	// Without an inode, all that vouches for the file is that the pid and the addresses agree.
	const struct build_id *id =
		found.file.certain && claim->inode ? NULL : claim_build_id(claim);
	return open_if(shop, claim->path, &found, id);
}

// perf lists the id of whatever was at the path when it ended. If that file is still there and was
// not taken by its inode, it had replaced the one that was mapped, or lay hidden beneath it.
static void check_listed_id(struct workshop *shop, const struct origin *origin,
			    struct file_claim *claim, const struct witness *witness)
{
	SCOPED(places_deinit) struct places places = { 0 };
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	places_add(&places, "/", "%s", claim->path);
	if (!finder_next(&shop->finder, claim->device, &places, &found))
		return;
	const struct file_state *state = &found.file.state;
	int64_t changed = locate_change_time(state);
	bool replaced = changed > witness->time;
	bool hidden = claim->inode && state->inode != claim->inode;
	if (changed <= origin->ended && (replaced || hidden))
		claim->listed_id.size = 0;
}

static struct module *first_with_id(struct workshop *shop, const struct file_claim *claim,
				    struct places *places)
{
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	while (finder_next(&shop->finder, claim->device, places, &found)) {
		struct module *module = open_if(shop, claim->path, &found, claim_build_id(claim));
		if (module)
			return module;
	}
	return NULL;
}

static struct module *by_build_id(struct workshop *shop, const struct origin *origin,
				  const struct file_claim *claim, const struct witness *witness)
{
	const struct build_id *id = claim_build_id(claim);
	SCOPED(places_deinit) struct places places = { 0 };
	if (origin->same_host) {
		char root[32];
		snprintf(root, sizeof(root), "/proc/%d/root", witness->tid);
		places_add(&places, root, "%s", claim->path);
	}
	places_add(&places, "/", "%s", claim->path);
	if (shop->perf_cache) {
		places_add_id(&places, "/", shop->perf_cache, id, "/elf");
		places_add_id(&places, "/", shop->perf_cache, id, "");
	}
	struct module *module = first_with_id(shop, claim, &places);
	SCOPED(mem_release)
	char *fetched = module ? NULL : debuginfod_find(shop->fetcher, id, true);
	if (!fetched)
		return module;
	places_add(&places, "/", "%s", fetched);
	return first_with_id(shop, claim, &places);
}

// The user vouches for what is under --symfs, unless a build id says otherwise.
static struct module *from_symfs(struct workshop *shop, const struct file_claim *claim)
{
	SCOPED(places_deinit) struct places places = { 0 };
	const char *slash = strrchr(claim->path, '/');
	places_add(&places, shop->symfs, "%s", claim->path);
	if (slash && claim_build_id(claim)->size)
		places_add(&places, shop->symfs, "%s", slash);
	return first_with_id(shop, claim, &places);
}

// The oldest records have neither inode nor id.
static struct module *by_age(struct workshop *shop, const struct file_claim *claim,
			     const struct witness *witness)
{
	SCOPED(places_deinit) struct places places = { 0 };
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	places_add(&places, "/", "%s", claim->path);
	if (!finder_next(&shop->finder, claim->device, &places, &found))
		return NULL;
	found.file.since = locate_change_time(&found.file.state);
	return found.file.since <= witness->time ? module_open(shop, claim->path, &found) : NULL;
}

struct module *identify_file(struct workshop *shop, const struct origin *origin,
			     struct file_claim *claim, const struct witness *witness,
			     struct module *known)
{
	struct module *module = shop->symfs ? from_symfs(shop, claim) : NULL;
	if (!module && origin->same_host)
		module = by_inode(shop, origin, claim, witness, known);
	if (!module && origin->same_host && claim->listed_id.size && !claim->build_id.size)
		check_listed_id(shop, origin, claim, witness);
	if (!module && claim_build_id(claim)->size)
		module = by_build_id(shop, origin, claim, witness);
	else if (!module && origin->same_host && !claim->inode)
		module = by_age(shop, claim, witness);
	if (module && module != known)
		debug_files_from_host(module, shop);
	return module;
}
