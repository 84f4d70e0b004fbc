// Names kernel addresses from whichever list of symbols is that of the recording's kernel.
#pragma once

#include "base/buf.h"
#include "perfdata/record.h"
#include "symbols/sites.h"

#define KERNEL_MAX_MODULES 4096
#define KERNEL_MAX_CHANGES 16384
#define KERNEL_MAX_CACHE_BYTES (2 * MIB)

struct kernel_module {
	uint64_t start, end;
	char name[64]; // "[ext4]"
};

struct kernel_change {
	uint64_t address;
	uint32_t size;
	char *name; // NULL for a removal.
};

// All zeros, and then the first group as it applies.
struct kernel {
	bool live;
	const char *kallsyms_path, *perf_cache; // Borrowed, or NULL.

	// What the recording and its context say.
	bool same_release, same_host, same_boot;
	struct build_id build_id;
	char anchor_name[16];
	uint64_t anchor; // Where that symbol was.
	VEC(struct kernel_module) modules;
	struct buf saved_symbols, saved_modules;

	struct sites sites;
	struct kallsyms *table;
	bool table_tried;
	bool core_only; // The table is of another boot, whose modules lay elsewhere.
	// perf's saved copy stands in for /proc/kallsyms, which takes four times as long to read,
	// until an address lies outside the kernel proper. Changes to the symbols wait till then.
	bool standing_in;
	VEC(struct kernel_change) changes;
	uint64_t shift; // From the recording's addresses to the table's.
	struct buf live_modules;
	const char *problem; // Why there are no names, once some were needed. Static.
};

void kernel_reset(struct kernel *kernel); // Frees and forgets all but the first group.

// Whether the recording is of the kernel that runs here, though perhaps of another boot.
bool kernel_is_ours(const struct kernel *kernel);

// Call it before each recording, and after changing what the recording says.
void kernel_begin_round(struct kernel *kernel);
void kernel_forget_symbols(struct kernel *kernel);

void kernel_map(struct kernel *kernel, const struct perf_mapping *mapping);
void kernel_change_symbol(struct kernel *kernel, const struct perf_ksymbol *symbol);

// The site lasts until one of the calls above.
NEVER_NULL struct site *kernel_look_up(struct kernel *kernel, uint64_t address);

static inline struct site *kernel_site(struct kernel *kernel, uint64_t address)
{
	struct site *site = sites_find(&kernel->sites, address);
	return site ? site : kernel_look_up(kernel, address);
}

size_t kernel_bytes(const struct kernel *kernel);

static inline struct build_id build_id_from_perf(const struct perf_build_id *from)
{
	struct build_id id = { from ? from->size : 0 };
	if (from)
		memcpy(id.bytes, from->bytes, from->size);
	return id;
}
