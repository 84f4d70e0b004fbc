#include "symbols/symtab.h"

#include "base/text.h"

// A span's value is a source and an index into it.
#define INDEX_BITS 30
#define INDEX_MASK ((1U << INDEX_BITS) - 1)
#define MAX_ALIASES 256 // Compared for one address.

static size_t symbol_size(const struct image *image)
{
	return image->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static size_t symbol_count(const struct symtab_source *source)
{
	return MIN(source->symbols.size / symbol_size(source->image), SYMTAB_MAX_SYMBOLS);
}

static GElf_Sym symbol_at(const struct symtab_source *source, size_t index)
{
	const uint8_t *from = source->symbols.data + index * symbol_size(source->image);
	GElf_Sym wide;
	if (source->image->is_64_bit) {
		memcpy(&wide, from, sizeof(wide));
		return wide;
	}
	Elf32_Sym narrow;
	memcpy(&narrow, from, sizeof(narrow));
	return (GElf_Sym){ .st_name = narrow.st_name,
			   .st_info = narrow.st_info,
			   .st_shndx = narrow.st_shndx,
			   .st_value = narrow.st_value,
			   .st_size = narrow.st_size };
}

const char *symtab_source_name(const struct symtab_source *source, uint64_t index)
{
	if (index >= symbol_count(source))
		return "";
	return cursor_text_at(source->names, symbol_at(source, index).st_name);
}

static struct symtab_source from_section(const struct image *image, uint32_t type)
{
	vec_each(section, &image->sections)
		if (section->header.sh_type == type &&
		    section->header.sh_link < image->sections.count)
			return (struct symtab_source){
				image, section->bytes,
				image->sections.items[section->header.sh_link].bytes
			};
	return (struct symtab_source){ image };
}

struct symtab_source symtab_static(const struct image *image)
{
	return from_section(image, SHT_SYMTAB);
}

// Only the hash tables say how many dynamic symbols there are.
static uint64_t count_dynamic_symbols(const struct image *image)
{
	uint64_t address = image_dynamic(image, DT_HASH);
	if (address) {
		struct cursor c = cursor_from(image_at(image, address), sizeof(uint32_t));
		return cursor_u32(&c);
	}
	address = image_dynamic(image, DT_GNU_HASH);
	struct cursor c = image_at(image, address);
	uint32_t buckets = cursor_u32(&c), first = cursor_u32(&c), filter_words = cursor_u32(&c);
	if (!address || buckets > SYMTAB_MAX_SYMBOLS)
		return 0;
	cursor_u32(&c);
	cursor_take(&c, filter_words, image->is_64_bit ? 8 : 4);
	uint64_t last = 0;
	for (uint32_t i = 0; i < buckets && !c.overrun; i++) {
		uint32_t head = cursor_u32(&c);
		last = MAX(last, head);
	}
	if (last < first)
		return first;
	cursor_take(&c, last - first, sizeof(uint32_t));
	while (!(cursor_u32(&c) & 1) && !c.overrun && last < SYMTAB_MAX_SYMBOLS)
		last++;
	return c.overrun ? 0 : last + 1;
}

struct symtab_source symtab_dynamic(const struct image *image)
{
	struct symtab_source source = from_section(image, SHT_DYNSYM);
	uint64_t address = source.symbols.size ? 0 : image_dynamic(image, DT_SYMTAB);
	// In a debug file the section has no bytes, and the segments point at something else.
	if (!address || image_section(image, ".dynsym"))
		return source;
	source.symbols = cursor_part(image_at(image, address), 0,
				     count_dynamic_symbols(image) * symbol_size(image));
	source.names = cursor_part(image_at(image, image_dynamic(image, DT_STRTAB)), 0,
				   image_dynamic(image, DT_STRSZ));
	return source;
}

static bool section_has_code_at(const struct image *image, size_t index, uint64_t address)
{
	if (index >= image->sections.count)
		return false;
	const GElf_Shdr *header = &image->sections.items[index].header;
	return header->sh_flags & SHF_EXECINSTR && address - header->sh_addr < header->sh_size;
}

// Assembly often gives its functions no type. The others without one are mapping symbols ($x, $d),
// local labels and the linker's marks.
static bool is_code_label(const struct symtab_source *source, const GElf_Sym *symbol)
{
	if (!section_has_code_at(source->image, symbol->st_shndx, symbol->st_value))
		return false;
	const char *name = cursor_text_at(source->names, symbol->st_name);
	return name[0] != '$' && name[0] != '.' && !text_starts_with(name, "__start_") &&
	       !text_starts_with(name, "__stop_");
}

static void add_source(struct symtab *table, struct symtab_source source)
{
	size_t count = symbol_count(&source);
	uint64_t thumb_bit = source.image->header.e_machine == EM_ARM;
	vec_reserve(&table->spans, count);
	for (size_t i = 1; i < count; i++) {
		GElf_Sym symbol = symbol_at(&source, i);
		unsigned type = GELF_ST_TYPE(symbol.st_info);
		if (symbol.st_shndx == SHN_UNDEF || !symbol.st_name || symbol.st_size > UINT32_MAX)
			continue;
		if (type == STT_FUNC || type == STT_GNU_IFUNC)
			symbol.st_value &= ~thumb_bit;
		else if (type != STT_NOTYPE || !is_code_label(&source, &symbol))
			continue;
		source.has_locals |= GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
		table->spans.items[table->spans.count++] =
			(struct span){ symbol.st_value, symbol.st_size,
				       table->source_count << INDEX_BITS | i };
	}
	image_release(source.image, source.symbols);
	table->sources[table->source_count++] = source;
}

void symtab_init(struct symtab *table, const struct symtab_source *sources, unsigned count)
{
	*table = (struct symtab){ 0 };
	for (unsigned i = 0; i < MIN(count, SYMTAB_MAX_SOURCES); i++)
		if (sources[i].symbols.size)
			add_source(table, sources[i]);
	spans_sort(&table->spans);
}

void symtab_deinit(struct symtab *table)
{
	vec_free(&table->spans);
}

struct alias {
	const struct symtab_source *source;
	GElf_Sym symbol;
	const char *name;
};

static struct alias alias_of(const struct symtab *table, const struct span *span)
{
	struct alias alias = { .source = &table->sources[span->value >> INDEX_BITS] };
	alias.symbol = symbol_at(alias.source, span->value & INDEX_MASK);
	alias.name = cursor_text_at(alias.source->names, alias.symbol.st_name);
	return alias;
}

// Lower is better: the name that a programmer would have called, so read before __libc_read.
static uint64_t demerits(const struct alias *alias)
{
	unsigned type = GELF_ST_TYPE(alias->symbol.st_info);
	uint64_t kind = type == STT_FUNC ? 0 : type == STT_GNU_IFUNC ? 1 : 2;
	uint64_t local = GELF_ST_BIND(alias->symbol.st_info) == STB_LOCAL;
	uint64_t underscores = MIN(strspn(alias->name, "_"), 3);
	return kind << 40 | local << 36 | underscores << 32 | (uint32_t)strcspn(alias->name, "@");
}

// Whether a symbol with no size may be taken to run as far as the address.
static bool reaches(const struct alias *alias, uint64_t start, uint64_t address)
{
	return address == start ||
	       (alias->source->has_locals && address - start < SYMTAB_MAX_REACH &&
		section_has_code_at(alias->source->image, alias->symbol.st_shndx, start) &&
		section_has_code_at(alias->source->image, alias->symbol.st_shndx, address));
}

enum match { MATCH_COVERING, MATCH_UNSIZED, MATCH_IFUNC };

// The best name among the spans that start where `last` does, which is the last of them to match.
static const char *choose(const struct symtab *table, const struct span *last, uint64_t address,
			  enum match match)
{
	struct alias best = { 0 };
	size_t count = MIN((size_t)(last - table->spans.items) + 1, MAX_ALIASES);
	for (size_t i = 0; i < count && (last - i)->start == last->start; i++) {
		const struct span *span = last - i;
		if (match == MATCH_UNSIZED && span->size)
			return NULL; // An alias says where the function ends.
		struct alias alias = alias_of(table, span);
		if (!alias.name[0] || (match == MATCH_COVERING && !span_covers(span, address)) ||
		    (match == MATCH_UNSIZED && !reaches(&alias, span->start, address)) ||
		    (match == MATCH_IFUNC && GELF_ST_TYPE(alias.symbol.st_info) != STT_GNU_IFUNC))
			continue;
		int order = best.name ? COMPARE(demerits(&alias), demerits(&best)) : -1;
		if (order < 0 || (order == 0 && strcmp(alias.name, best.name) < 0))
			best = alias;
	}
	return best.name;
}

const char *symtab_find(const struct symtab *table, uint64_t address, bool unsized)
{
	const struct span *span = spans_find(&table->spans, address);
	if (span)
		return choose(table, span, address, MATCH_COVERING);
	size_t count = unsized ? spans_upto(&table->spans, address) : 0;
	return count ? choose(table, &table->spans.items[count - 1], address, MATCH_UNSIZED) : NULL;
}

const char *symtab_find_ifunc(const struct symtab *table, uint64_t address)
{
	size_t count = spans_upto(&table->spans, address);
	if (!count || table->spans.items[count - 1].start != address)
		return NULL;
	return choose(table, &table->spans.items[count - 1], address, MATCH_IFUNC);
}
