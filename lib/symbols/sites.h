// What is known about the sampled addresses of one file, so that each is looked up only once.
#pragma once

#include "base/intern.h"
#include "base/map.h"
#include "symbols/parser.h"

enum site_flag {
	SITE_FILE_OFFSET = 1, // The address is an offset, as the file could not be read.
	SITE_RULE_ASKED = 2, // So a NULL rule means that there is none.
	SITE_PROVISIONAL = 4, // There was no time to do better. Ask again in a later round.
};

struct site_frame {
	uint32_t name, system_name, file; // In the table's texts, where 0 is "".
	uint32_t line, start_line, discriminator;
	uint32_t row; // The reader's: see below.
};

struct site {
	uint64_t address;
	const struct cfi_rule *rule;
	uint32_t entry_distance; // Of an unnamed address from the start of its function, or 0.
	uint32_t owner; // A text that stands in for the table's path, as a kernel module's; or 0.
	uint16_t flags;
	uint16_t count; // At least 1. An unnamed address has a frame whose name is 0.
	uint32_t round; // In which it was made.
	// For the reader to remember what it made of the site. They start at 0.
	uint32_t stamp, parent, stack;
	struct site_frame frames[]; // The real function first, then inward.
};

// All zeros is an empty table.
struct sites {
	struct map by_offset;
	struct map stretches; // By block of addresses: a range in it that has one name.
	struct strtab texts, rules;
	struct arena arena;
	char *path, *build_id; // As a profile should have them. NULL is as "".
	bool touched; // Set by the reader, so that the cache knows what is in use.
	uint32_t stamp, row; // For the reader, as in a site.
};

void sites_deinit(struct sites *sites);
void sites_clear(struct sites *sites); // Frees every site, and keeps the path and the build id.
size_t sites_bytes(const struct sites *sites);

void sites_describe(struct sites *sites, const char *path, const struct build_id *id);

static inline struct site *sites_find(const struct sites *sites, uint64_t offset)
{
	return map_get_pointer(&sites->by_offset, offset);
}

// Makes the site of `offset`, in place of any other. `answer` may be NULL, for an unnamed one.
NEVER_NULL struct site *sites_add(struct sites *sites, uint64_t offset, uint64_t address,
				  const struct parser_answer *answer);

// For sites without rules: remembers how far the answer says that this site's names hold, so that
// its neighbours need no question. The second makes such a site, or gives NULL.
void sites_note_stretch(struct sites *sites, const struct site *site,
			const struct binary_names *names);
struct site *sites_add_neighbour(struct sites *sites, uint64_t offset, uint64_t address);

uint32_t sites_text(struct sites *sites, const char *text);
