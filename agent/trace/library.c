#include "agent/trace/library.h"

#include <elf.h>
#include <errno.h>

#include "symbols/exits.h"
#include "symbols/parser.h"

#ifdef __x86_64__
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

_Static_assert((int)EXIT_RETURN == CALLS_EXIT_RETURN && (int)EXIT_JUMP == CALLS_EXIT_JUMP &&
		       (int)EXIT_LOADED_JUMP == CALLS_EXIT_LOADED_JUMP && EXIT_PC == CALLS_EXIT_PC,
	       "exits are handed to BPF as they are");

struct entry {
	uint64_t address;
	struct calls_function function;
};

typedef VEC(struct entry) entry_list;

void library_tools_rest(struct library_tools *tools)
{
	parser_destroy(tools->parser);
	tools->parser = NULL;
}

void library_tools_deinit(struct library_tools *tools)
{
	library_tools_rest(tools);
	vec_free(&tools->functions);
}

static bool open_parser(struct library *library, struct library_tools *tools, struct error *err)
{
	if (tools->parser && tools->parsed == library->serial)
		return true;
	library_tools_rest(tools);
	SCOPED(found_release) struct found found = FOUND_NOTHING;
	if (!finder_reopen(&tools->finder, library->file.state.device, &library->file, &found))
		return error_set(err, EIO, "it cannot be opened, or its mount does not answer");
	tools->parsed = library->serial;
	tools->parser = parser_create(&(struct parser_options){ .confined = true }, err);
	if (tools->parser && parser_open(tools->parser, found.readable, &tools->handle,
					 &library->info, err) == PARSER_OK)
		return true;
	library_tools_rest(tools);
	return false;
}

// 0 unless the file has code there.
static uint64_t offset_of(const struct library *library, uint64_t address)
{
	const struct binary_segment *each = library->info.segments;
	for (; each < library->info.segments + library->info.segment_count; each++)
		if (each->executable && address - each->address < each->size &&
		    address <= CALLS_ADDRESS_MASK)
			return each->offset + address - each->address;
	return 0;
}

static uint64_t cookie_of(const struct library *library, uint64_t address)
{
	return library->serial << CALLS_ADDRESS_BITS | address;
}

// Adds it to library->later, unless the address is probed already.
static bool add_probe(struct library *library, struct library_tools *tools, uint64_t address,
		      struct calls_probe probe)
{
	struct uprobe uprobe = { offset_of(library, address), cookie_of(library, address) };
	if (map_get(&library->probed, address))
		return true;
	probe.slot = library->slot;
	if (!uprobe.offset || library->probed.count >= LIBRARY_MAX_PROBES ||
	    !calls_set_probe(tools->program, uprobe.cookie, &probe))
		return false;
	map_put(&library->probed, address, 1);
	vec_push(&library->later, uprobe);
	return true;
}

static struct calls_probe probe_for(const struct function_exit *exit)
{
	return (struct calls_probe){ exit->displacement, 0, (uint8_t)exit->kind,
				     (uint8_t)exit->base };
}

// Probes the exits, but for any at a function's first instruction, which *first gets if it is this
// one's. Returns how many there are; or -1 if the parser failed.
static int add_exits(struct library *library, struct library_tools *tools, uint64_t address,
		     struct calls_probe *first, struct error *err)
{
	SCOPED(buf_deinit) struct buf list = { 0 };
	map_put(&library->searched, address, 1);
	if (parser_list_exits(tools->parser, tools->handle, address, &list, err) != PARSER_OK) {
		library_tools_rest(tools);
		return -1;
	}
	const struct function_exit *exits = (const void *)list.data;
	int count = (int)(list.size / sizeof(*exits));
	for (int i = 0; i < count; i++) {
		const struct function_exit *exit = &exits[i];
		// Where a direct jump leads has been searched. It matters only if a call begins
		// there.
		if (exit->kind == EXIT_JUMP && exit->base == EXIT_PC &&
		    !map_get(&library->entries, exit->address + exit->displacement))
			continue;
		if (!map_get(&library->entries, exit->address))
			add_probe(library, tools, exit->address, probe_for(exit));
		else if (exit->address == address)
			*first = probe_for(exit);
	}
	return count;
}

// Of several names for one function, the longest is the newest.
static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	int order = COMPARE(a->address, b->address);
	order = order ? order : COMPARE(b->function.counted, a->function.counted);
	order = order ? order : COMPARE(strlen(b->function.name), strlen(a->function.name));
	return order ? order : strcmp(a->function.name, b->function.name);
}

static bool list_api(struct library_tools *tools, const struct api *api, entry_list *entries,
		     struct error *err)
{
	SCOPED(buf_deinit) struct buf list = { 0 };
	if (parser_list_functions(tools->parser, tools->handle, api->exported, api->functions,
				  &list, err) != PARSER_OK)
		return false;
	const struct binary_function *functions = (const void *)list.data;
	for (size_t i = 0; i < list.size / sizeof(*functions); i++)
		vec_push(entries,
			 (struct entry){ functions[i].address,
					 choice_describe(tools->choice, api, functions[i].name) });
	return true;
}

// It may be misspelt.
static void note_absent(const struct library *library, const struct term *term,
			const entry_list *entries)
{
	vec_each(entry, entries)
		if (strcmp(entry->function.name, term->glob) == 0)
			return;
	log_warning("%s has no function %s", library->path, term->glob);
}

// The chosen functions and, if one of them launches kernels, those that name them.
static bool choose(struct library *library, struct library_tools *tools, entry_list *entries,
		   struct error *err)
{
	for (const struct api *api = api_table; api->domain; api++)
		if (choice_wants_api(tools->choice, api, library->path) &&
		    !list_api(tools, api, entries, err))
			return false;
	vec_each(term, &tools->choice->terms)
		if (choice_expects(term, library->path))
			note_absent(library, term, entries);
	bool launches = false;
	vec_each(entry, entries)
		launches |= entry->function.counted && entry->function.role == ROLE_LAUNCHES;
	vec_sort(entries, compare_entries);
	size_t kept = 0;
	vec_each(entry, entries) {
		if (map_get(&library->entries, entry->address) ||
		    !(entry->function.counted ||
		      (launches && entry->function.role > ROLE_LAUNCHES)))
			continue;
		map_put(&library->entries, entry->address, 1);
		entries->items[kept++] = *entry;
	}
	entries->count = kept;
	return true;
}

// 0 if there is no room.
static uint16_t function_id(struct library_tools *tools, const struct calls_function *function)
{
	for (size_t i = 0; i < tools->functions.count; i++)
		if (memcmp(&tools->functions.items[i], function, sizeof(*function)) == 0)
			return (uint16_t)(i + 1);
	if (!calls_set_function(tools->program, tools->functions.count + 1, function))
		return 0;
	vec_push(&tools->functions, *function);
	return (uint16_t)tools->functions.count;
}

static bool plan(struct library *library, struct library_tools *tools, const entry_list *entries,
		 struct error *err)
{
	vec_each(entry, entries) {
		struct calls_probe probe = { 0 };
		int exits = add_exits(library, tools, entry->address, &probe, err);
		if (exits < 0)
			return false;
		if (library->later.count >= calls_room(tools->program))
			return error_set(err, ENOSPC,
					 "this kernel is slow to remove uprobes, so at most %d are "
					 "used, and the functions need more: choose fewer",
					 CALLS_MAX_SINGLE_PROBES);
		probe.function = function_id(tools, &entry->function);
		if (!probe.function || !add_probe(library, tools, entry->address, probe))
			return error_set(err, ENOSPC, "there is no room for a probe on %s",
					 entry->function.name);
		library->functions += entry->function.counted;
		library->untimed += entry->function.counted && !exits;
	}
	return true;
}

bool library_attach(struct library *library, struct library_tools *tools, struct error *err)
{
	if (!open_parser(library, tools, err))
		return false;
	if (library->info.machine != OWN_MACHINE || !library->info.is_64_bit)
		return error_set(err, ENOEXEC, "it is not for this machine's 64-bit processor");
	entry_list entries = { 0 };
	bool planned = choose(library, tools, &entries, err) && plan(library, tools, &entries, err);
	vec_free(&entries);
	size_t count = planned ? library->later.count : 0;
	size_t attached = calls_attach(tools->program, library->file.fd, library->later.items,
				       count, &library->links, err);
	vec_free(&library->later);
	if (!attached)
		library->functions = 0;
	return planned && attached == count;
}

void library_follow(struct library *library, struct library_tools *tools, uint64_t address)
{
	struct error ignored; // The calls are counted as untimed.
	if (offset_of(library, address) && !map_get(&library->searched, address) &&
	    library->searched.count < LIBRARY_MAX_PROBES && open_parser(library, tools, &ignored))
		add_exits(library, tools, address, &(struct calls_probe){ 0 }, &ignored);
}

// Each link takes a while to close, so where one can hold them all it replaces the last. An exit
// that is probed twice meanwhile does no harm.
bool library_attach_later(struct library *library, struct library_tools *tools, struct error *err)
{
	if (library->later_attached == library->later.count)
		return true;
	struct uprobe_links old = { 0 };
	if (calls_links_many(tools->program)) {
		old = library->later_links;
		library->later_links = (struct uprobe_links){ 0 };
		library->later_attached = 0;
	}
	size_t count = library->later.count - library->later_attached;
	size_t attached = calls_attach(tools->program, library->file.fd,
				       library->later.items + library->later_attached, count,
				       &library->later_links, err);
	library->later_attached = library->later.count;
	calls_detach(tools->program, &old);
	return attached == count;
}

void library_destroy(struct library *library, struct library_tools *tools)
{
	if (!library)
		return;
	calls_detach(tools->program, &library->links);
	calls_detach(tools->program, &library->later_links);
	map_each(slot, &library->probed)
		calls_set_probe(tools->program, cookie_of(library, slot->key), NULL);
	map_deinit(&library->probed);
	map_deinit(&library->entries);
	map_deinit(&library->searched);
	vec_free(&library->later);
	fd_release(&library->file.fd);
	free(library->path);
	free(library);
}
