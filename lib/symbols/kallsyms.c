#include "symbols/kallsyms.h"

#include <errno.h>

#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/kallsyms_names.h"
#include "symbols/spans.h"

#define MAX_TEXT (256 * MIB)
#define MAX_SYMBOLS (4U << 20)
#define MAX_RUNS 16384
#define MAX_ADDED 16384
#define READ_BYTES (64 * KIB)
#define PAGE 4096
// The list has no sizes, so a function runs to the next symbol, unless that is further than this.
#define MAX_FUNCTION (256 * KIB)
#define MAX_LAST_FUNCTION (16 * KIB) // A module's size counts its data, which may lie elsewhere.

// Consecutive names with one owner.
struct run {
	uint32_t first_name;
	uint64_t start, size; // By /proc/modules, or zeros.
	char module[64]; // "" for the kernel itself.
};

struct table_row {
	uint32_t start; // The low half of the address.
	uint32_t name; // 0: no function from here on.
};

struct kallsyms {
	VEC(struct table_row) rows;
	span_vec banks; // For each high half of an address, its first row and how many it has.
	struct kallsyms_names names;
	VEC(struct run) runs;
	uint64_t text, stext;
	span_vec added;
	VEC(char *) added_names; // In step with `added`.
	size_t added_bytes;
	size_t cuts; // Rows put in to end a listed function where an added one began.
	char found[DEMANGLE_MAX];
};

// Until the table is packed, a span's value is a name's number and its size says how poor a choice
// that name is among aliases.
struct loader {
	struct kallsyms *table;
	const char *modules;
	span_vec symbols;
	size_t lines;
};

#define NO_NAME UINT32_MAX // As a rank.

static bool is_word(const char *text, size_t length, const char *word)
{
	return length == strlen(word) && memcmp(text, word, length) == 0;
}

// A line of /proc/modules reads "ext4 1003520 1 - Live 0xffffffffc0400000 (E)".
static void bound_run(struct run *run, const char *modules)
{
	size_t length = strlen(run->module);
	for (const char *line = modules; length && line && *line;) {
		const char *end = strchrnul(line, '\n');
		if (strncmp(line, run->module, length) == 0 && line[length] == ' ') {
			const char *address = memmem(line, end - line, " 0x", 3);
			run->start = address ? strtoull(address, NULL, 16) : 0;
			run->size = strtoull(line + length, NULL, 10);
			return;
		}
		line = *end ? end + 1 : end;
	}
}

static bool enter_module(struct loader *loader, const char *module, size_t length)
{
	struct kallsyms *table = loader->table;
	length = MIN(length, sizeof(table->runs.items->module) - 1);
	if (table->runs.count &&
	    is_word(module, length, table->runs.items[table->runs.count - 1].module))
		return true;
	if (table->runs.count == MAX_RUNS)
		return false;
	struct run run = { .first_name = table->names.count + 1 };
	memcpy(run.module, module, length);
	bound_run(&run, loader->modules);
	vec_push(&table->runs, run);
	return true;
}

static uint32_t rank(char type, const char *name, size_t length)
{
	if (!length || ((type | 0x20) != 't' && (type | 0x20) != 'w'))
		return NO_NAME;
	if (name[0] != '_')
		return type != 'T';
	// The padding before a function, and the ends of the kernel's code.
	if (text_starts_with(name, "__pfx_") || is_word(name, length, "_etext") ||
	    is_word(name, length, "_einittext"))
		return NO_NAME;
	bool is_mark = is_word(name, length, "_text") || is_word(name, length, "_stext") ||
		       is_word(name, length, "_sinittext") ||
		       (memchr(name, 'x', length) && (memmem(name, length, "_text_start", 11) ||
						      memmem(name, length, "_text_end", 9)));
	return is_mark * 8 + (name[1] == '_' ? 4 : 2) + (type != 'T');
}

// A line reads "ffffffffc0400010 t ext4_read\t[ext4]", and *end is a newline.
static void read_line(struct loader *loader, const char *at, const char *end)
{
	uint64_t address = 0;
	const char *start = at;
	for (; (uint8_t)(*at - '0') < 10 || (uint8_t)((*at | 0x20) - 'a') < 6; at++)
		address = address << 4 | ((*at & 15) + (*at >> 6) * 9);
	if (at == start || end - at < 4 || at[0] != ' ' || at[2] != ' ')
		return;
	loader->lines++;
	char type = at[1];
	const char *name = at + 3, *tab = memchr(name, '\t', end - name), *module = "";
	size_t length = (tab ? tab : end) - name, module_length = 0;
	if (tab && end - tab > 3) {
		module = tab + 2;
		module_length = end - module - 1;
	}
	// Absolute symbols are not places; ARM's mapping symbols and local labels are not
	// functions.
	if (!address || (type | 0x20) == 'a' || name[0] == '$' || text_starts_with(name, ".L"))
		return;
	if (!tab && is_word(name, length, "_text"))
		loader->table->text = address;
	if (!tab && is_word(name, length, "_stext"))
		loader->table->stext = address;

	struct span symbol = { address, rank(type, name, length) };
	if (symbol.size != NO_NAME && enter_module(loader, module, module_length))
		symbol.value = kallsyms_names_add(&loader->table->names, name, length);
	vec_push(&loader->symbols, symbol);
}

static bool read_lines(struct loader *loader, int fd, struct error *err)
{
	SCOPED(mem_release) char *text = mem_zeroed(READ_BYTES + 1, 1);
	for (size_t held = 0, total = 0;;) {
		ssize_t got = read(fd, text + held, READ_BYTES - held);
		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return error_set(err, errno, "read the kernel's symbols: %m");
		total += got;
		if (total > MAX_TEXT || loader->symbols.count > MAX_SYMBOLS)
			return error_set(err, EFBIG, "the list of kernel symbols is too long");
		held += got;
		if (!got)
			text[held++] = '\n';
		const char *line = text;
		for (const char *end; (end = memchr(line, '\n', text + held - line));
		     line = end + 1)
			read_line(loader, line, end);
		if (!got)
			return true;
		held -= line - text;
		if (held == READ_BYTES)
			return error_set(err, EBADMSG, "not a list of kernel symbols");
		memmove(text, line, held);
	}
}

static const struct run *run_of(const struct kallsyms *table, uint32_t name)
{
	size_t low = 0, high = table->runs.count;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		if (table->runs.items[middle].first_name <= name)
			low = middle;
		else
			high = middle;
	}
	return &table->runs.items[low];
}

// How far a function may be taken to run. `next` is the symbol after it, if any.
static uint64_t extent(const struct kallsyms *table, const struct span *symbol,
		       const struct span *next)
{
	const struct run *run = run_of(table, symbol->value);
	uint64_t gap = next ? next->start - symbol->start : UINT64_MAX;
	uint64_t within = symbol->start - run->start;
	uint64_t in_module = run->start && within < run->size ? run->size - within : 0;
	if (gap <= MAX_FUNCTION &&
	    (next->value ? run_of(table, next->value) == run : !run->module[0] || gap <= in_module))
		return gap;
	if (in_module)
		return MIN(gap, MIN(in_module, MAX_LAST_FUNCTION));
	// Modules are laid out in pages of their own, and BPF programs are not.
	return MIN(gap, strcmp(run->module, "bpf") == 0 ? PAGE : PAGE - symbol->start % PAGE);
}

static void add_row(struct kallsyms *table, uint64_t start, uint32_t name)
{
	if (!name && (!table->rows.count || !table->rows.items[table->rows.count - 1].name))
		return;
	uint64_t high = start >> 32;
	if (!table->banks.count || table->banks.items[table->banks.count - 1].start != high)
		vec_push(&table->banks, (struct span){ high, 0, table->rows.count });
	table->banks.items[table->banks.count - 1].size++;
	vec_push(&table->rows, (struct table_row){ (uint32_t)start, name });
}

static void pack(struct kallsyms *table, span_vec *symbols)
{
	spans_sort(symbols);
	size_t count = 0;
	vec_each(symbol, symbols)
		if (!count || symbols->items[count - 1].start != symbol->start)
			symbols->items[count++] = *symbol;
		else if (symbol->size < symbols->items[count - 1].size)
			symbols->items[count - 1] = *symbol;
	for (size_t i = 0; i < count; i++) {
		const struct span *symbol = &symbols->items[i];
		const struct span *next = i + 1 < count ? symbol + 1 : NULL;
		add_row(table, symbol->start, symbol->value);
		uint64_t end = symbol->start + (symbol->value ? extent(table, symbol, next) : 0);
		if (end > symbol->start && (!next || end < next->start))
			add_row(table, end, 0);
	}
	table->rows.capacity = table->rows.count + 1;
	table->rows.items =
		mem_resize(table->rows.items, table->rows.capacity, sizeof(struct table_row));
	kallsyms_names_trim(&table->names);
}

struct kallsyms *kallsyms_create(int fd, const char *modules, struct error *err)
{
	struct loader loader = { mem_zeroed(1, sizeof(struct kallsyms)), modules };
	bool ok = read_lines(&loader, fd, err);
	if (ok && !loader.lines)
		ok = error_set(err, EBADMSG, "not a list of kernel symbols");
	if (ok && !loader.symbols.count)
		ok = error_set(err, EPERM,
			       "the kernel hides its addresses: reading them takes CAP_SYSLOG, "
			       "and kernel.kptr_restrict below 2");
	if (ok)
		pack(loader.table, &loader.symbols);
	vec_free(&loader.symbols);
	if (ok)
		return loader.table;
	kallsyms_destroy(loader.table);
	return NULL;
}

void kallsyms_destroy(struct kallsyms *table)
{
	if (!table)
		return;
	vec_each(name, &table->added_names)
		free(*name);
	vec_free(&table->added_names);
	vec_free(&table->added);
	vec_free(&table->rows);
	vec_free(&table->banks);
	vec_free(&table->runs);
	kallsyms_names_deinit(&table->names);
	free(table);
}

// The last row at or before the address, or NULL.
static struct table_row *find_row(struct kallsyms *table, uint64_t address, uint64_t *start)
{
	size_t banks = spans_upto(&table->banks, address >> 32);
	if (!banks)
		return NULL;
	const struct span *bank = &table->banks.items[banks - 1];
	size_t low = bank->value, high = low + bank->size;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if ((bank->start << 32 | table->rows.items[middle].start) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;
	if (low == bank->value)
		bank--;
	*start = bank->start << 32 | table->rows.items[low - 1].start;
	return &table->rows.items[low - 1];
}

bool kallsyms_find(struct kallsyms *table, uint64_t address, struct kernel_symbol *out)
{
	size_t before = spans_upto(&table->added, address);
	if (before && span_covers(&table->added.items[before - 1], address)) {
		const char *name = table->added_names.items[before - 1];
		*out = (struct kernel_symbol){ name, text_starts_with(name, "bpf_") ? "bpf" : NULL,
					       table->added.items[before - 1].start };
		return true;
	}
	uint64_t start = 0;
	const struct table_row *row = find_row(table, address, &start);
	if (!row || !row->name)
		return false;
	char name[KALLSYMS_NAME_MAX];
	kallsyms_names_get(&table->names, row->name, name);
	text_copy(table->found, demangle_stem(name, strlen(name)) + 1, name);
	const char *module = run_of(table, row->name)->module;
	*out = (struct kernel_symbol){ table->found, module[0] ? module : NULL, start };
	return true;
}

uint64_t kallsyms_anchor(const struct kallsyms *table, const char *name)
{
	if (strcmp(name, "_text") == 0)
		return table->text;
	return strcmp(name, "_stext") == 0 ? table->stext : 0;
}

static void drop_added(struct kallsyms *table, size_t at)
{
	table->added_bytes -= strlen(table->added_names.items[at]) + 1;
	free(table->added_names.items[at]);
	vec_remove(&table->added_names, at, 1);
	vec_remove(&table->added, at, 1);
}

// Puts in a row with no name, after `row`, which is in the address's bank.
static void cut_at(struct kallsyms *table, const struct table_row *row, uint64_t address)
{
	size_t at = row - table->rows.items + 1;
	if (table->rows.count ==
	    table->rows.capacity) { // To double so large a table would be waste.
		table->rows.capacity += 256;
		table->rows.items =
			mem_resize(table->rows.items, table->rows.capacity, sizeof(*row));
	}
	vec_open(&table->rows, at);
	table->rows.items[at] = (struct table_row){ (uint32_t)address, 0 };
	table->cuts++;
	vec_each(bank, &table->banks) {
		bank->size += bank->start == address >> 32;
		bank->value += bank->start > address >> 32;
	}
}

// Listed functions that began in the range are gone, and the one before it ends there at the
// latest.
static void unlist(struct kallsyms *table, uint64_t start, uint64_t end)
{
	uint64_t found = 0;
	struct table_row *row;
	for (; (row = find_row(table, end - 1, &found)) && found >= start; end = found)
		row->name = 0;
	if (!row || !row->name)
		return;
	if (found >> 32 == start >> 32 && table->cuts < MAX_ADDED)
		cut_at(table, row, start);
	else
		row->name = 0;
}

void kallsyms_add(struct kallsyms *table, uint64_t start, uint32_t size, const char *name)
{
	if (!size || start + size < start)
		return;
	// Whatever it overlaps is gone, even if the record of that was lost.
	size_t at = spans_upto(&table->added, start + size - 1);
	while (at && table->added.items[at - 1].start + table->added.items[at - 1].size > start)
		drop_added(table, --at);
	unlist(table, start, start + size);
	if (table->added.count == MAX_ADDED)
		return;
	vec_open(&table->added, at);
	vec_open(&table->added_names, at);
	table->added.items[at] = (struct span){ start, size };
	table->added_names.items[at] = mem_printf("%.*s", KALLSYMS_NAME_MAX - 1, name);
	table->added_bytes += strlen(table->added_names.items[at]) + 1;
}

void kallsyms_remove(struct kallsyms *table, uint64_t start)
{
	size_t before = spans_upto(&table->added, start);
	if (before && table->added.items[before - 1].start == start)
		drop_added(table, before - 1);
	uint64_t found = 0;
	struct table_row *row = find_row(table, start, &found);
	if (row && found == start)
		row->name = 0;
}

size_t kallsyms_bytes(const struct kallsyms *table)
{
	return sizeof(*table) + vec_bytes(&table->rows) + vec_bytes(&table->banks) +
	       table->names.text.capacity + vec_bytes(&table->names.restarts) +
	       vec_bytes(&table->runs) + vec_bytes(&table->added) + vec_bytes(&table->added_names) +
	       table->added_bytes;
}
