#include "symbols/dwarf_scopes.h"

#include <dwarf.h>

#include "symbols/dwarf_units.h"

// The values of a table's spans are distances from its entry to the ones that they stand for.
enum table_kind {
	TOP_FUNCTIONS, // Those in the unit and its namespaces, which is nearly all.
	ALL_FUNCTIONS, // Also those within types and other functions, which takes a full scan.
	INLINED_CALLS,
	PARENTS, // Children that have children, by the place of their subtrees in memory.
	TABLE_KINDS,
};

void dwarf_scopes_clear(struct dwarf_scopes *scopes)
{
	map_each(slot, &scopes->tables) {
		span_vec *table = (span_vec *)(uintptr_t)slot->value;
		vec_free(table);
		free(table);
	}
	map_deinit(&scopes->tables);
	scopes->bytes = 0;
}

struct collector {
	const struct dwarf_file *file;
	enum table_kind kind;
	uintptr_t origin, reached;
	span_vec *table;
};

static bool looks_within(enum table_kind kind, int tag)
{
	if (kind == INLINED_CALLS)
		return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
		       tag == DW_TAG_catch_block;
	return kind == ALL_FUNCTIONS ||
	       (kind == TOP_FUNCTIONS && (tag == DW_TAG_namespace || tag == DW_TAG_module));
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
static void collect(struct collector *to, Dwarf_Die *parent, int depth)
{
	int wanted = to->kind == INLINED_CALLS ? DW_TAG_inlined_subroutine : DW_TAG_subprogram;
	Dwarf_Die die;
	if (depth == DWARF_MAX_DEPTH || dwarf_child(parent, &die) != 0)
		return;
	do {
		uintptr_t at = (uintptr_t)die.addr;
		// False sibling links could otherwise lead through the same entries without end.
		if (at <= to->reached || at - to->origin > UINT32_MAX)
			return;
		to->reached = at;
		int tag = dwarf_tag(&die);
		if (to->kind != PARENTS && tag == wanted)
			dwarf_add_ranges(to->file, &die, at - to->origin, to->table);
		if (to->kind == PARENTS && to->table->count < DWARF_MAX_SPANS) {
			struct span *last =
				to->table->count ? &to->table->items[to->table->count - 1] : NULL;
			if (last && last->size == UINT32_MAX)
				last->size = at - last->start;
			if (dwarf_haschildren(&die) > 0)
				vec_push(to->table,
					 (struct span){ at, UINT32_MAX, at - to->origin });
		}
		if (looks_within(to->kind, tag))
			collect(to, &die, depth + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static bool find(struct dwarf_scopes *scopes, Dwarf_Die *scope, enum table_kind kind, uint64_t key,
		 Dwarf_Die *out)
{
	if (dwarf_haschildren(scope) <= 0)
		return false;
	uintptr_t origin = (uintptr_t)scope->addr;
	span_vec *table = map_get_pointer(&scopes->tables, origin * TABLE_KINDS + kind);
	if (!table) {
		table = mem_zeroed(1, sizeof(*table));
		struct collector collector = { scopes->file, kind, origin, origin, table };
		collect(&collector, scope, 0);
		image_release(scopes->file->image,
			      cursor_over(scope->addr, collector.reached - origin));
		spans_sort(table);
		map_put_pointer(&scopes->tables, origin * TABLE_KINDS + kind, table);
		scopes->bytes +=
			vec_bytes(table) + 3 * sizeof(*table); // With the heap's and map's.
	}
	const struct span *span = spans_find(table, key);
	return span && dwarf_die_addr_die(dwarf_cu_getdwarf(scope->cu),
					  (char *)scope->addr + span->value, out);
}

bool dwarf_scopes_function(struct dwarf_scopes *scopes, Dwarf_Die *unit, uint64_t address,
			   Dwarf_Die *out)
{
	return find(scopes, unit, TOP_FUNCTIONS, address, out) ||
	       find(scopes, unit, ALL_FUNCTIONS, address, out);
}

bool dwarf_scopes_inlined(struct dwarf_scopes *scopes, Dwarf_Die *caller, uint64_t address,
			  Dwarf_Die *out)
{
	return find(scopes, caller, INLINED_CALLS, address, out);
}

size_t dwarf_scopes_around(struct dwarf_scopes *scopes, Dwarf_Die *die,
			   Dwarf_Die out[static DWARF_MAX_DEPTH])
{
	Dwarf_Die unit, *scope = dwarf_diecu(die, &unit, NULL, NULL);
	size_t count = 0;
	while (scope && count < DWARF_MAX_DEPTH &&
	       find(scopes, scope, PARENTS, (uintptr_t)die->addr, &out[count]) &&
	       out[count].addr != die->addr)
		scope = &out[count++];
	return count;
}
