#include "symbols/module.h"

#include "base/log.h"

#define SET_ASIDE 2

struct module *module_create(const char *path, const struct build_id *id)
{
	struct module *module = mem_zeroed(1, sizeof(*module));
	module->file.fd = module->debug.fd = module->alt.fd = -1;
	module->build_id = *id;
	sites_describe(&module->sites, path, id);
	return module;
}

void module_close(struct module *module, struct workshop *shop)
{
	if (module->handle)
		parser_close(shop->parser, module->handle);
	module->handle = 0;
	fd_release(&module->file.fd);
	fd_release(&module->debug.fd);
	fd_release(&module->alt.fd);
}

void module_destroy(struct module *module, struct workshop *shop)
{
	module_close(module, shop);
	sites_deinit(&module->sites);
	free(module->debug_link);
	vec_free(&module->segments);
	map_deinit(&module->variants);
	free(module);
}

static bool is_same(const struct located *file)
{
	struct file_state now;
	return locate_state(file->fd, &now) && memcmp(&now, &file->state, sizeof(now)) == 0;
}

// `mild` if the fault may lie in DWARF, which can be done without.
static void note_fault(struct module *module, struct workshop *shop, bool mild,
		       const struct error *err)
{
	module->handle = 0;
	module->faults = mild ? module->faults + 1 : SET_ASIDE;
	shop->set_aside += module->faults == SET_ASIDE;
	log_every(10 * SECOND, LOG_LEVEL_WARNING, "%s: %s; %s", module->sites.path, err->text,
		  module->faults == SET_ASIDE ? "it is set aside, and its frames have no names"
					      : "its debug information is set aside");
}

struct module *module_open(struct workshop *shop, const char *path, struct found *found)
{
	struct binary_info info = { 0 };
	struct error err;
	uint64_t handle;
	enum parser_status status =
		parser_open(shop->parser, found->readable, &handle, &info, &err);
	if (status != PARSER_OK && status != PARSER_FAULT) {
		log_debug("%s: %s", path, err.text);
		return NULL;
	}
	struct module *module =
		module_create(path, status == PARSER_OK ? &info.build_id : &(struct build_id){ 0 });
	module->file = found->file;
	found->file.fd = -1;
	module->lane = found->lane;
	if (status == PARSER_FAULT) {
		note_fault(module, shop, false, &err);
		return module;
	}
	module->handle = handle;
	module->debug_link = mem_string(info.debug_link);
	module->only_symbols = !info.has_dwarf && !info.is_go;
	module->wants_debug = !info.has_dwarf && (info.build_id.size || *info.debug_link);
	for (size_t i = 0; i < info.segment_count; i++)
		vec_push(&module->segments, info.segments[i]);
	shop->opened = info;
	return module;
}

bool module_is_current(struct module *module, struct workshop *shop)
{
	if (module->file.fd >= 0 && (shop->live || module->checked_round != shop->round) &&
	    (!is_same(&module->file) || (module->debug.fd >= 0 && !is_same(&module->debug))))
		module_close(module, shop);
	module->checked_round = shop->round;
	return module->file.fd >= 0;
}

static bool attach(struct module *module, struct workshop *shop, enum binary_attachment what,
		   int fd, struct binary_info *info)
{
	struct error err;
	enum parser_status status =
		parser_attach(shop->parser, module->handle, what, fd, info, &err);
	if (status == PARSER_FAULT)
		note_fault(module, shop, true, &err);
	else if (status == PARSER_FORGOTTEN)
		module->handle = 0;
	return status == PARSER_OK;
}

static void attach_again(struct module *module, struct workshop *shop, enum binary_attachment what,
			 const struct located *file)
{
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	if (file->fd >= 0 && module->handle && !module->faults &&
	    finder_reopen(&shop->finder, file->state.device, file, &found))
		attach(module, shop, what, found.readable, &shop->opened);
}

// The parser forgets files to keep to its budget, and all of them when it restarts.
static bool remind_parser(struct module *module, struct workshop *shop)
{
	if (module->handle)
		return true;
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	if (module->file.fd < 0 || module->faults >= SET_ASIDE ||
	    !finder_reopen(&shop->finder, module->lane, &module->file, &found))
		return false;
	struct error err;
	if (parser_open(shop->parser, found.readable, &module->handle, &shop->opened, &err) ==
	    PARSER_FAULT)
		note_fault(module, shop, false, &err);
	attach_again(module, shop, BINARY_DEBUG_FILE, &module->debug);
	attach_again(module, shop, BINARY_ALT_FILE, &module->alt);
	return module->handle;
}

bool module_attach(struct module *module, struct workshop *shop, enum binary_attachment what,
		   struct found *found)
{
	if (module->faults || !remind_parser(module, shop) ||
	    !attach(module, shop, what, found->readable, &shop->opened))
		return false;
	struct located *slot = what == BINARY_DEBUG_FILE ? &module->debug : &module->alt;
	fd_release(&slot->fd);
	*slot = found->file;
	found->file.fd = -1;
	module->only_symbols = module->wants_debug = module->wants_alt = false;
	return true;
}

// Segments can share a page of the file, but only one holds a given byte as code.
static bool to_address(const struct module *module, uint64_t offset, uint64_t *address)
{
	const struct binary_segment *best = NULL;
	vec_each(segment, &module->segments)
		if (offset - segment->offset < segment->size &&
		    (!best || segment->executable > best->executable))
			best = segment;
	if (best)
		*address = offset - best->offset + best->address;
	return best;
}

static void note_time(struct module *module, struct workshop *shop, int64_t began)
{
	int64_t spent = clock_monotonic() - began;
	module->spent += spent;
	shop->spent += spent;
}

static bool ask(struct module *module, struct workshop *shop, uint64_t address, unsigned want)
{
	for (unsigned tries = 0; tries < 3; tries++) {
		int64_t began = clock_monotonic();
		if (!remind_parser(module, shop))
			break;
		if (module->faults)
			want &= ~(unsigned)PARSER_WANT_DWARF;
		struct error err;
		enum parser_status status = parser_lookup(shop->parser, module->handle, address,
							  want, &shop->answer, &err);
		shop->questions++;
		if (status == PARSER_OK) {
			note_time(module, shop, began);
			return true;
		}
		if (status == PARSER_FAULT)
			note_fault(module, shop, true, &err);
		module->handle = 0;
	}
	return false;
}

uint64_t module_find_symbol(struct module *module, struct workshop *shop, const char *name)
{
	for (unsigned tries = 0; tries < 2 && remind_parser(module, shop); tries++) {
		struct error err;
		uint64_t address;
		enum parser_status status = parser_find_symbol(shop->parser, module->handle, name,
							       &shop->answer, &address, &err);
		if (status == PARSER_OK)
			return address;
		if (status == PARSER_FAULT)
			note_fault(module, shop, false, &err);
		module->handle = 0;
	}
	return 0;
}

// Whether the time for DWARF is used up.
static bool is_hurried(struct module *module, const struct workshop *shop)
{
	if (module->timed_round != shop->round)
		module->spent = 0;
	module->timed_round = shop->round;
	return shop->live && !shop->no_inline && !module->only_symbols &&
	       (module->spent > MODULE_DWARF_TIME || shop->spent > MODULE_ALL_DWARF_TIME);
}

static bool is_out_of_time(const struct workshop *shop)
{
	return shop->live && shop->spent > MODULE_NAMING_TIME;
}

static unsigned wants(const struct workshop *shop, bool hurried, bool want_rule)
{
	return PARSER_WANT_NAMES | (want_rule ? PARSER_WANT_RULE : 0) |
	       (shop->no_inline || hurried ? 0 : PARSER_WANT_DWARF);
}

struct site *module_look_up(struct module *module, struct workshop *shop, uint64_t offset,
			    bool want_rule)
{
	bool hurried = is_hurried(module, shop);
	uint64_t address = offset;
	bool placed = to_address(module, offset, &address);
	bool askable = placed && module->file.fd >= 0 && module->faults < SET_ASIDE;
	struct site *site =
		askable && !want_rule ? sites_add_neighbour(&module->sites, offset, address) : NULL;
	if (site)
		return site;
	// The parser maps the file, so it would have seen a write that came meanwhile.
	bool answered = askable && !is_out_of_time(shop) &&
			ask(module, shop, address, wants(shop, hurried, want_rule)) &&
			module_is_current(module, shop);
	hurried |= answered && shop->answer.names.provisional;
	site = sites_find(&module->sites, offset);
	if (answered || !site)
		site = sites_add(&module->sites, offset, address, answered ? &shop->answer : NULL);
	site->flags = (placed ? 0 : SITE_FILE_OFFSET) | (want_rule ? SITE_RULE_ASKED : 0) |
		      (askable && (hurried || !answered) ? SITE_PROVISIONAL : 0);
	site->round = shop->round;
	if (answered && !site->flags)
		sites_note_stretch(&module->sites, site, &shop->answer.names);
	return site;
}

// Returns how many of the first offsets now have sites.
static size_t look_up_some(struct module *module, struct workshop *shop, const uint64_t *offsets,
			   size_t count)
{
	uint64_t addresses[PARSER_MAX_ADDRESSES];
	size_t placed = 0, done = 0;
	while (placed < MIN(count, ARRAY_SIZE(addresses)) &&
	       to_address(module, offsets[placed], &addresses[placed]))
		placed++;
	if (!placed || !module->handle || module->faults || is_out_of_time(shop))
		return 0;
	bool hurried = is_hurried(module, shop);
	int64_t began = clock_monotonic();
	SCOPED(buf_deinit) struct buf answers = { 0 };
	struct error err;
	enum parser_status status =
		parser_lookup_many(shop->parser, module->handle, addresses, placed,
				   wants(shop, hurried, true), &answers, &err);
	if (status == PARSER_FAULT)
		note_fault(module, shop, true, &err);
	if (status != PARSER_OK) {
		module->handle = 0;
		return 0;
	}
	note_time(module, shop, began);
	if (!module_is_current(module, shop))
		return 0;
	struct cursor c = cursor_over(answers.data, answers.size);
	for (; done < placed && parser_take_answer(&c, &shop->answer); done++) {
		struct site *site =
			sites_add(&module->sites, offsets[done], addresses[done], &shop->answer);
		site->flags = SITE_RULE_ASKED |
			      (hurried || shop->answer.names.provisional ? SITE_PROVISIONAL : 0);
		site->round = shop->round;
	}
	return done;
}

void module_look_up_many(struct module *module, struct workshop *shop, const uint64_t *offsets,
			 size_t count)
{
	for (size_t at = 0, done; at < count; at += done ? done : 1)
		done = look_up_some(module, shop, offsets + at, count - at);
}
