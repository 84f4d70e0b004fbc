#include "symbols/debug_files.h"

#include <stdio.h>

#include "base/text.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define HOST_LANE 1 // No device has this number.

static int folder_length(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? (int)(slash - path) : 0;
}

// In gdb's order.
static void add_debug_places(struct places *places, const char *root, const struct module *module)
{
	places_add_id(places, root, DEBUG_FOLDER, &module->build_id, ".debug");
	const char *path = module->sites.path, *link = module->debug_link;
	if (!*link || *path != '/')
		return;
	places_add(places, root, "%.*s/%s", folder_length(path), path, link);
	places_add(places, root, "%.*s/.debug/%s", folder_length(path), path, link);
	places_add(places, root, DEBUG_FOLDER "%.*s/%s", folder_length(path), path, link);
	if (text_starts_with(path, "/usr/")) // Packages may know it by its name from before /usr.
		places_add(places, root, DEBUG_FOLDER "%.*s/%s", folder_length(path + 4), path + 4,
			   link);
}

static bool attach_first(struct module *module, struct workshop *shop, enum binary_attachment what,
			 uint64_t lane, struct places *places)
{
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	while (finder_next(&shop->finder, lane, places, &found)) {
		const struct file_state *own = &module->file.state, *other = &found.file.state;
		if ((own->device != other->device || own->inode != other->inode) &&
		    module_attach(module, shop, what, &found))
			return true;
	}
	return false;
}

static bool attach_fetched(struct module *module, struct workshop *shop,
			   enum binary_attachment what, struct build_id id)
{
	SCOPED(mem_release) char *path = debuginfod_find(shop->fetcher, &id, false);
	SCOPED(places_deinit) struct places places = { 0 };
	if (path)
		places_add(&places, "/", "%s", path);
	else
		module->awaited = id;
	return attach_first(module, shop, what, HOST_LANE, &places);
}

// dwz moves what several debug files share into one more. `referrer` is the path that names it.
static bool attach_alt(struct module *module, struct workshop *shop, uint64_t lane,
		       const char *root, const char *referrer)
{
	const struct binary_info *info = &shop->opened;
	if (!info->alt_build_id.size || shop->no_inline)
		return true;
	SCOPED(places_deinit) struct places places = { 0 };
	places_add_id(&places, root, DEBUG_FOLDER, &info->alt_build_id, ".debug");
	places_add(&places, root, "%.*s/%s", *info->alt_path == '/' ? 0 : folder_length(referrer),
		   referrer, info->alt_path);
	return attach_first(module, shop, BINARY_ALT_FILE, lane, &places);
}

void debug_files_from_host(struct module *module, struct workshop *shop)
{
	if (!module->handle)
		return;
	SCOPED(places_deinit) struct places places = { 0 };
	const char *root = shop->symfs ? shop->symfs : "/", *referrer = module->sites.path;
	if (module->wants_debug) {
		if (shop->symfs)
			add_debug_places(&places, shop->symfs, module);
		add_debug_places(&places, "/", module);
		if (shop->live) // The agent may be in a container.
			places_add_id(&places, "/proc/1/root", DEBUG_FOLDER, &module->build_id,
				      ".debug");
		if (shop->perf_cache)
			places_add_id(&places, "/", shop->perf_cache, &module->build_id, "/debug");
		if (attach_first(module, shop, BINARY_DEBUG_FILE, HOST_LANE, &places)) {
			root = places.root;
			referrer = places.path;
		} else if (!attach_fetched(module, shop, BINARY_DEBUG_FILE, module->build_id)) {
			return;
		}
	}
	struct build_id alt = shop->opened.alt_build_id;
	if (!attach_alt(module, shop, HOST_LANE, root, referrer) &&
	    !attach_fetched(module, shop, BINARY_ALT_FILE, alt))
		module->wants_alt = module->debug.fd < 0;
}

bool debug_files_have_arrived(const struct module *module, struct workshop *shop)
{
	SCOPED(mem_release) char *path = debuginfod_find(shop->fetcher, &module->awaited, false);
	return path;
}

struct module *debug_files_from_root(struct module *base, struct workshop *shop, int32_t tid,
				     uint64_t root_key)
{
	char root[32];
	snprintf(root, sizeof(root), "/proc/%d/root", tid);
	SCOPED(places_deinit) struct places places = { 0 };
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	if (base->wants_debug)
		add_debug_places(&places, root, base);
	if ((base->wants_debug && !finder_next(&shop->finder, root_key, &places, &found)) ||
	    !finder_reopen(&shop->finder, base->lane, &base->file, &found))
		return NULL;
	struct module *variant = module_open(shop, base->sites.path, &found);
	if (!variant)
		return NULL;
	places.next = 0;
	if (attach_first(variant, shop, BINARY_DEBUG_FILE, root_key, &places)) {
		attach_alt(variant, shop, root_key, root, places.path);
		return variant;
	}
	if (base->wants_alt && attach_alt(variant, shop, root_key, root, base->sites.path))
		return variant;
	module_destroy(variant, shop);
	return NULL;
}
