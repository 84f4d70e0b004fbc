#include "symbols/symtab.h"

#include "base/text.h"
#include "symbols/spans.h"

#define INDEX_BITS 30
#define INDEX_MASK ((1U << INDEX_BITS) - 1)
#define BLOCK_SYMBOLS 16
#define MAX_ALIASES 256 // Compared for one address.

static size_t symbol_size(const struct image *image)
{
	return image->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static size_t symbol_count(const struct symtab_source *source)
{
	return MIN(source->symbols.size / symbol_size(source->image), SYMTAB_MAX_SYMBOLS);
}

static GElf_Sym decode_symbol(const struct image *image, const uint8_t *from)
{
	GElf_Sym wide;
	if (image->is_64_bit) {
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

static GElf_Sym symbol_at(const struct symtab_source *source, size_t index)
{
	return decode_symbol(source->image,
			     source->symbols.data + index * symbol_size(source->image));
}

const char *symtab_source_name(const struct symtab_source *source, uint64_t index)
{
	if (index >= symbol_count(source))
		return "";
	return cursor_text_at(source->names, symbol_at(source, index).st_name);
}

uint64_t symtab_source_address(const struct symtab_source *source, const char *name)
{
	size_t size = strlen(name) + 1;
	for (size_t i = 0, count = symbol_count(source); i < count; i++) {
		GElf_Sym symbol = symbol_at(source, i);
		struct cursor text = cursor_part(source->names, symbol.st_name, size);
		if (symbol.st_shndx != SHN_UNDEF && text.data && memcmp(text.data, name, size) == 0)
			return symbol.st_value;
	}
	return 0;
}

const char *symtab_source_next_function(const struct symtab_source *source, uint64_t *index,
					uint64_t *address)
{
	for (size_t count = symbol_count(source); *index < count;) {
		GElf_Sym symbol = symbol_at(source, (*index)++);
		*address = symbol.st_value;
		if (symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
			return cursor_text_at(source->names, symbol.st_name);
	}
	return NULL;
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

static uint64_t start_of(const struct symtab_source *source, const GElf_Sym *symbol)
{
	uint64_t thumb_bit = source->image->header.e_machine == EM_ARM;
	return (symbol->st_value & ~thumb_bit) + source->shift;
}

static void add_source(struct symtab *table, struct symtab_source source, span_vec *spans)
{
	size_t count = symbol_count(&source);
	vec_reserve(spans, count);
	for (size_t i = 1; i < count; i++) {
		GElf_Sym symbol = symbol_at(&source, i);
		unsigned type = GELF_ST_TYPE(symbol.st_info);
		if (symbol.st_shndx == SHN_UNDEF || !symbol.st_name || symbol.st_size > UINT32_MAX)
			continue;
		if (type != STT_FUNC && type != STT_GNU_IFUNC &&
		    (type != STT_NOTYPE || !is_code_label(&source, &symbol)))
			continue;
		source.has_locals |= GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
		spans->items[spans->count++] =
			(struct span){ start_of(&source, &symbol), symbol.st_size,
				       table->source_count << INDEX_BITS | i };
	}
	image_release(source.image, source.symbols);
	table->sources[table->source_count++] = source;
}

void symtab_init(struct symtab *table, const struct symtab_source *sources, unsigned count)
{
	*table = (struct symtab){ 0 };
	span_vec spans = { 0 };
	for (unsigned i = 0; i < MIN(count, SYMTAB_MAX_SOURCES); i++)
		if (sources[i].symbols.size)
			add_source(table, sources[i], &spans);
	spans_sort(&spans);

	vec_reserve(&table->order, spans.count);
	vec_reserve(&table->distances, spans.count);
	vec_reserve(&table->blocks, spans.count / BLOCK_SYMBOLS + 1);
	uint64_t end = 0;
	vec_each(span, &spans) {
		if (table->order.count % BLOCK_SYMBOLS == 0)
			vec_push(&table->blocks, (struct symtab_block){ span->start });
		vec_push(&table->order, span->value);
		struct symtab_block *block = &table->blocks.items[table->blocks.count - 1];
		vec_push(&table->distances, (uint16_t)MIN(span->start - block->start, UINT16_MAX));
		block->end = end = MAX(end, span->start + span->size);
	}
	vec_free(&spans);
}

void symtab_deinit(struct symtab *table)
{
	vec_free(&table->order);
	vec_free(&table->distances);
	vec_free(&table->blocks);
}

struct entry {
	const struct symtab_source *source;
	GElf_Sym symbol;
	uint64_t start;
};

static struct entry entry_at(const struct symtab *table, size_t place)
{
	uint32_t value = table->order.items[place];
	struct entry entry = { .source = &table->sources[value >> INDEX_BITS] };
	const struct image *image = entry.source->image;
	size_t size = symbol_size(image);
	struct cursor bytes =
		cursor_over(entry.source->symbols.data + (value & INDEX_MASK) * size, size);
	Elf64_Sym room;
	entry.symbol = decode_symbol(image, image_peek(image, bytes, &room).data);
	entry.start = start_of(entry.source, &entry.symbol);
	return entry;
}

// `room` may be NULL.
static const char *name_of(const struct entry *entry, char *room)
{
	struct cursor start = cursor_from(entry->source->names, entry->symbol.st_name);
	start.size = MIN(start.size, SYMTAB_PEEK_BYTES);
	const char *name =
		room ? cursor_text_at(image_peek(entry->source->image, start, room), 0) : "";
	return name[0] ? name : cursor_text_at(entry->source->names, entry->symbol.st_name);
}

static bool covers(const struct entry *entry, uint64_t address)
{
	return address - entry->start < entry->symbol.st_size;
}

// Neighbours by address lie all over the file, which this seldom has to read.
static uint64_t start_at(const struct symtab *table, size_t place)
{
	uint16_t distance = table->distances.items[place];
	return distance < UINT16_MAX ? table->blocks.items[place / BLOCK_SYMBOLS].start + distance
				     : entry_at(table, place).start;
}

// How many symbols start at or before the address.
static size_t count_upto(const struct symtab *table, uint64_t address)
{
	size_t low = 0, high = table->blocks.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (table->blocks.items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	size_t count = low ? (low - 1) * BLOCK_SYMBOLS + 1 : 0;
	while (count < MIN(low * BLOCK_SYMBOLS, table->order.count) &&
	       start_at(table, count) <= address)
		count++;
	return count;
}

// Lower is better: the name that a programmer would have called, so read before __libc_read.
static uint64_t demerits(const struct entry *entry, const char *name)
{
	unsigned type = GELF_ST_TYPE(entry->symbol.st_info);
	uint64_t kind = type == STT_FUNC ? 0 : type == STT_GNU_IFUNC ? 1 : 2;
	uint64_t local = GELF_ST_BIND(entry->symbol.st_info) == STB_LOCAL;
	uint64_t underscores = MIN(strspn(name, "_"), 3);
	return kind << 40 | local << 36 | underscores << 32 | (uint32_t)strcspn(name, "@");
}

// Whether a symbol with no size may be taken to run as far as the address.
static bool reaches(const struct entry *entry, uint64_t address)
{
	const struct symtab_source *source = entry->source;
	size_t section = entry->symbol.st_shndx;
	return address == entry->start ||
	       (source->has_locals && address - entry->start < SYMTAB_MAX_REACH &&
		section_has_code_at(source->image, section, entry->start - source->shift) &&
		section_has_code_at(source->image, section, address - source->shift));
}

enum match { MATCH_COVERING, MATCH_UNSIZED, MATCH_IFUNC };

// Where one alias ends, another may become the best.
static void narrow(struct symtab_room *room, const struct entry *alias, uint64_t address)
{
	uint64_t end = alias->start + alias->symbol.st_size;
	if (covers(alias, address))
		room->last = MIN(room->last, end - 1);
	else
		room->first = MAX(room->first, end);
}

// The best name among the symbols that start where number `last` does, the last of them to match.
static const char *choose(const struct symtab *table, size_t last, uint64_t address,
			  enum match match, struct symtab_room *room)
{
	unsigned spare = 0;
	uint64_t start = start_at(table, last), best_demerits = 0;
	const char *best = NULL;
	for (size_t i = 0; i <= MIN(last, MAX_ALIASES) && start_at(table, last - i) == start; i++) {
		struct entry entry = entry_at(table, last - i);
		if (match == MATCH_UNSIZED && entry.symbol.st_size)
			return NULL; // An alias says where the function ends.
		if (room && match == MATCH_COVERING)
			narrow(room, &entry, address);
		const char *name = name_of(&entry, room ? room->names[spare] : NULL);
		if (!name[0] || (match == MATCH_COVERING && !covers(&entry, address)) ||
		    (match == MATCH_UNSIZED && !reaches(&entry, address)) ||
		    (match == MATCH_IFUNC && GELF_ST_TYPE(entry.symbol.st_info) != STT_GNU_IFUNC))
			continue;
		uint64_t score = demerits(&entry, name);
		if (!best || score < best_demerits ||
		    (score == best_demerits && strcmp(name, best) < 0)) {
			best = name;
			best_demerits = score;
			spare = !spare;
		}
	}
	return best;
}

const char *symtab_find(const struct symtab *table, uint64_t address, bool unsized,
			struct symtab_room *room)
{
	size_t count = count_upto(table, address);
	room->first = room->last = address;
	for (size_t place = count; place && count - place <= SPANS_MAX_NESTED;) {
		if (table->blocks.items[--place / BLOCK_SYMBOLS].end <= address)
			break;
		struct entry entry = entry_at(table, place);
		if (!covers(&entry, address))
			continue;
		if (place == count - 1) { // Nothing nearer could cover a neighbour.
			room->first = entry.start;
			room->last = count < table->order.count ? start_at(table, count) - 1
								: UINT64_MAX;
		}
		return choose(table, place, address, MATCH_COVERING, room);
	}
	return count && unsized ? choose(table, count - 1, address, MATCH_UNSIZED, room) : NULL;
}

const char *symtab_find_ifunc(const struct symtab *table, uint64_t address)
{
	size_t count = count_upto(table, address);
	if (!count || start_at(table, count - 1) != address)
		return NULL;
	return choose(table, count - 1, address, MATCH_IFUNC, NULL);
}
