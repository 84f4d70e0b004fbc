#include "symbols/dwarf_names.h"

#include <dwarf.h>

#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/dwarf_lines.h"
#include "symbols/dwarf_scopes.h"
#include "symbols/dwarf_units.h"
#include "symbols/frames.h"

#define MIN_CACHE_BYTES (4 * MIB)
#define UNIT_BYTES (16 * KIB) // About what libdw keeps of a unit of C++ once it has read within it.
#define MAX_UNITS_TRIED 4
#define AT_DISCRIMINATOR 0x2136 // DW_AT_GNU_discriminator, which libdw does not name.
#define MAX_LINKS 8 // From one entry to its declaration, or out through enclosing functions.

struct dwarf_names {
	struct dwarf_file file, alt;
	struct dwarf_units units;
	struct dwarf_scopes scopes;
	struct map lines; // By offset in .debug_line.
	struct map visited; // The units that libdw has read within.
	size_t lines_bytes, cache_bytes;
};

struct dwarf_names *dwarf_names_create(const struct image *image, const struct image *alt,
				       size_t allowance)
{
	struct dwarf_names *names = mem_zeroed(1, sizeof(*names));
	names->cache_bytes = MAX(allowance / 16, MIN_CACHE_BYTES);
	if (!dwarf_file_open(&names->file, image, &allowance)) {
		free(names);
		return NULL;
	}
	if (dwarf_file_open(&names->alt, alt, &allowance))
		dwarf_setalt(names->file.dwarf, names->alt.dwarf);
	names->units.file = names->scopes.file = &names->file;
	return names;
}

static void clear_caches(struct dwarf_names *names)
{
	map_each(slot, &names->lines)
		dwarf_lines_destroy((struct dwarf_lines *)(uintptr_t)slot->value);
	map_deinit(&names->lines);
	names->lines_bytes = 0;
	dwarf_scopes_clear(&names->scopes);
}

static void keep_to_budget(struct dwarf_names *names)
{
	bool restart = names->visited.count * UNIT_BYTES > names->cache_bytes;
	if (restart || names->lines_bytes + names->scopes.bytes > names->cache_bytes)
		clear_caches(names);
	if (!restart)
		return;
	map_deinit(&names->visited);
	dwarf_file_restart(&names->file);
	dwarf_file_restart(&names->alt);
	dwarf_units_rewind(&names->units);
	if (names->file.dwarf && names->alt.dwarf)
		dwarf_setalt(names->file.dwarf, names->alt.dwarf);
}

void dwarf_names_destroy(struct dwarf_names *names)
{
	if (!names)
		return;
	clear_caches(names);
	map_deinit(&names->visited);
	dwarf_units_deinit(&names->units);
	dwarf_file_close(&names->file);
	dwarf_file_close(&names->alt);
	free(names);
}

// Both look through to the entry's declaration. They give "" or 0 where there is no such attribute.
static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	const char *text = dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
	return text ? text : "";
}

static uint64_t number_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;
	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) ? 0 : number;
}

static const struct dwarf_lines *lines_of(struct dwarf_names *names, Dwarf_Die *unit)
{
	uint64_t offset = dwarf_hasattr(unit, DW_AT_stmt_list) ? number_of(unit, DW_AT_stmt_list)
							       : UINT64_MAX;
	struct dwarf_lines *lines = map_get_pointer(&names->lines, offset);
	if (!lines) {
		lines = dwarf_lines_create(&names->file, &names->alt, offset,
					   text_of(unit, DW_AT_comp_dir));
		map_put_pointer(&names->lines, offset, lines);
		names->lines_bytes += dwarf_lines_bytes(lines);
	}
	return lines;
}

static const char *linker_name_of(Dwarf_Die *die)
{
	const char *name = text_of(die, DW_AT_linkage_name);
	return name[0] ? name : text_of(die, DW_AT_MIPS_linkage_name);
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Attribute link;
	Dwarf_Die next;
	for (int i = 0; i < MAX_LINKS &&
			(dwarf_attr(&die, DW_AT_abstract_origin, &link) ||
			 dwarf_attr(&die, DW_AT_specification, &link)) &&
			dwarf_formref_die(&link, &next);
	     i++)
		die = next;
	return die;
}

static void append_part(char name[static DEMANGLE_MAX], const char *part)
{
	size_t length = strlen(name);
	text_copy(name + length, DEMANGLE_MAX - length, length ? "::" : "");
	length += strlen(name + length);
	text_copy(name + length, DEMANGLE_MAX - length, part);
}

// gcc gives no linker's name to a function that is private to its file, so its scopes must tell.
// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
static void qualify(struct dwarf_names *names, Dwarf_Die *function, int depth,
		    char name[static DEMANGLE_MAX])
{
	Dwarf_Die declaration = declaration_of(*function), around[DWARF_MAX_DEPTH];
	size_t count = dwarf_scopes_around(&names->scopes, &declaration, around), first = count;
	while (first && dwarf_tag(&around[first - 1]) != DW_TAG_subprogram)
		first--;
	name[0] = 0;
	if (first && linker_name_of(&around[first - 1])[0])
		demangle(linker_name_of(&around[first - 1]), name);
	else if (first && depth < MAX_LINKS)
		qualify(names, &around[first - 1], depth + 1, name);

	const char *own = text_of(function, DW_AT_name);
	for (size_t i = first; i < count; i++) {
		int tag = dwarf_tag(&around[i]);
		const char *part = text_of(&around[i], DW_AT_name);
		if (tag == DW_TAG_namespace)
			append_part(name, part[0] ? part : "(anonymous namespace)");
		else if (tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
			 tag == DW_TAG_union_type)
			append_part(name, part[0]				? part
					  : text_starts_with(own, "operator()") ? "{lambda}"
										: "{unnamed type}");
	}
	append_part(name, own);
}

static bool has_scopes(Dwarf_Die *unit)
{
	uint64_t language = number_of(unit, DW_AT_language);
	return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 &&
	       language != DW_LANG_C11 && language != DW_LANG_Go;
}

// NULL if the function has no name, as when that is in a dwz file that was not found.
static struct binary_frame *add_frame(struct dwarf_names *names, Dwarf_Die *unit,
				      Dwarf_Die *function, struct binary_names *out)
{
	const char *linker_name = linker_name_of(function), *name = text_of(function, DW_AT_name);
	struct binary_frame *frame = linker_name[0] || name[0] ? frames_add(out) : NULL;
	if (!frame)
		return NULL;
	// In C, a linker's name that differs is an alias such as __GI_memcpy.
	if (!name[0] || (linker_name[0] && has_scopes(unit))) {
		frames_name(out, frame, linker_name, "");
	} else if (has_scopes(unit)) {
		char qualified[DEMANGLE_MAX];
		qualify(names, function, 0, qualified);
		demangle_shorten(qualified);
		frame->name = frames_text(out, qualified);
	} else {
		frame->name = frames_text(out, name);
	}
	return frame;
}

static void place(const struct dwarf_lines *lines, struct dwarf_place at,
		  struct binary_frame *frame, struct binary_names *out)
{
	char path[DWARF_PATH_MAX];
	dwarf_lines_path(lines, at.file, path);
	frame->file = frames_text(out, path);
	frame->line = at.line;
	frame->discriminator = at.discriminator;
}

static bool place_address(const struct dwarf_lines *lines, uint64_t address,
			  struct binary_frame *frame, struct binary_names *out)
{
	struct dwarf_place at;
	if (!dwarf_lines_find(lines, address, &at))
		return false;
	place(lines, at, frame, out);
	return true;
}

static void add_calls(struct dwarf_names *names, Dwarf_Die *unit, Dwarf_Die scope, uint64_t address,
		      struct binary_names *out)
{
	const struct dwarf_lines *lines = lines_of(names, unit);
	struct binary_frame *frame = out->count ? out->frames : add_frame(names, unit, &scope, out);
	for (Dwarf_Die call; frame; scope = call) {
		frame->start_line = number_of(&scope, DW_AT_decl_line);
		if (!dwarf_scopes_inlined(&names->scopes, &scope, address, &call)) {
			place_address(lines, address, frame, out);
			return;
		}
		struct dwarf_place at = { number_of(&call, DW_AT_call_file),
					  number_of(&call, DW_AT_call_line),
					  number_of(&call, AT_DISCRIMINATOR) };
		if (dwarf_hasattr(&call, DW_AT_call_file))
			place(lines, at, frame, out);
		frame = add_frame(names, unit, &call, out);
	}
}

void dwarf_names_add(struct dwarf_names *names, uint64_t address, struct binary_names *out)
{
	keep_to_budget(names);
	Dwarf_Die units[MAX_UNITS_TRIED], function;
	size_t count = dwarf_units_find(&names->units, address, units, ARRAY_SIZE(units));
	for (size_t i = 0; i < count; i++) {
		map_put(&names->visited, (uintptr_t)units[i].addr, true);
		if (dwarf_scopes_function(&names->scopes, &units[i], address, &function)) {
			add_calls(names, &units[i], function, address, out);
			return;
		}
	}
	// Assembly has only lines, and so has a unit whose entries were split into a .dwo file.
	for (size_t i = 0; i < count && out->count; i++)
		if (place_address(lines_of(names, &units[i]), address, out->frames, out))
			return;
}
